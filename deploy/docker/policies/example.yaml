version: 1
credentials:
  api: {secret: "store://api", env: API_KEY}
allow:
  - {host: api.example.com, methods: [GET, POST], paths: ["/orgs/{account}/**"], accounts: [acme], credential: api}
  - {host: example.com, methods: [GET]}
