version: 1
summary: any public site that no other rule names, to read
gets_out: >-
  A great deal: the host name, the URL and the headers of every request reach whoever runs the site, and some sites act
  on a GET. Give `web` only to a sandbox that holds nothing secret, and bound it with the policy's `limits`.
hosts:
  any: {names: ["https://**", "http://**"]}
fallback: true
default: read
actions:
  read:
    summary: GET with no body, no credential or cookie, and a URL of at most 2,048 bytes
    routes:
      - {methods: GET, paths: /**, max_url: 2048}
tests:
  - allow: [{service: web}, {host: api.corp.example, paths: /v1/**}, {service: s3, accounts: ours}]
    deny: [{host: "**.internal.example", methods: POST}, {host: "**", paths: /admin/**}]
    tests:
      - {allow: "GET https://a.example/page?q=1", action: read}
      - {allow: HEAD http://b.a.example/}
      - {allow: GET https://a.example/, headers: {Authorization: Bearer other}}
      - {deny: POST https://a.example/, reason: method_not_allowed}
      - {deny: WEBSOCKET https://a.example/, reason: method_not_allowed}
      - {deny: GET https://a.example/, body: x, reason: too_large}
      - {deny: GET https://a.example/admin, reason: denied_by_rule}
      - {deny: GET https://a.example:8443/, reason: host_not_allowed}
      - {deny: GET https://192.0.2.1/, reason: host_not_allowed}
      - {deny: GET https://a.example/, address: 10.0.0.1, reason: address_not_allowed}
      - {deny: GET https://api.corp.example/v2, reason: path_not_allowed}
      - {deny: GET http://api.corp.example/v2, reason: host_not_allowed}
      - {deny: GET https://theirs.s3.amazonaws.com/x, reason: account_not_allowed}
      - {deny: GET https://wiki.internal.example/, reason: host_not_allowed}
