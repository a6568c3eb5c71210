title: Sandbox Used Someone Else's Credential
id: 9c23a1cc-2bfe-4b1a-995a-8d851698f285
status: test
description: A sandbox presented a credential that the gateway did not issue, as when data is sent to an attacker's account.
tags:
  - attack.exfiltration
  - attack.t1537
logsource:
  product: sallyport
detection:
  selection:
    metadata.product.name: Sallyport
    unmapped.foreign_fingerprint|exists: true
    severity_id: 4
  condition: selection
fields:
  - actor.session.uid
  - dst_endpoint.hostname
  - unmapped.foreign_fingerprint
falsepositives:
  - A personal key left in a project's files
level: high
