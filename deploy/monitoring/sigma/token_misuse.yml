title: Sandbox Token Sent Where It Does Not Belong
id: 92659ec7-12d4-4ce3-bbf0-7d7c444e3048
status: test
description: A sandbox put its token in a request to another host, or outside the token's declared place.
tags:
  - attack.exfiltration
  - attack.t1567
logsource:
  product: sallyport
detection:
  selection:
    metadata.product.name: Sallyport
    status_detail: token_misuse
  condition: selection
fields:
  - actor.session.uid
  - dst_endpoint.hostname
  - unmapped.credential
falsepositives:
  - A client that sends one Authorization header to every host
level: high
