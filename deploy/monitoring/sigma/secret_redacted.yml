title: Origin Sent A Real Secret Back To A Sandbox
id: a6776401-cd3b-4145-943e-0ba2fa52edc4
status: test
description: A response held the secret that the gateway had added, and the gateway took it out.
tags:
  - attack.credential-access
  - attack.t1552
logsource:
  product: sallyport
detection:
  selection:
    metadata.product.name: Sallyport
    status_detail: secret_redacted
  condition: selection
fields:
  - actor.session.uid
  - dst_endpoint.hostname
  - unmapped.credential
falsepositives:
  - An API that repeats the request's headers in its errors
level: high
