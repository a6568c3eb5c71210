# An agent that reads the public web. A URL can carry data to any site, so keep secrets out of its sandbox.
#   sallyport secret set openai
#   sallyport run -p research-agent.yaml -- agent
version: 1

credentials:
  openai: {secret: "store://openai"}

allow:
  - id: model
    service: openai
    credential: openai
  - service: web

deny:
  - id: intranet
    host: ["corp.example", "**.corp.example"]

limits: {requests_per_second: 20, hosts: 500, download: 10GiB}

tests:
  - allow: GET https://en.wikipedia.org/wiki/Sally_port
  - deny: POST https://paste.example/
    reason: method_not_allowed
  - deny: GET https://wiki.corp.example/
    reason: denied_by_rule
  - deny: GET https://api.openai.com/v1/files
    headers: {Authorization: "Bearer {token:openai}"}
    reason: path_not_allowed
