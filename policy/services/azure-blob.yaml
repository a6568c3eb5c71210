version: 1
summary: Azure Blob Storage, with a bearer token or the signature of a SAS
gets_out: >-
  An account's name does not say who owns it: list names in full, since anyone can register one that fits a pattern.
  What is written is seen by all who can read the container. With `fetch`, Azure visits any address that a request
  names. Requests signed with a shared key are foreign.
hosts:
  account: {names: "{account}.blob.core.windows.net", self_hosted: /}
credential: {env: AZURE_STORAGE_TOKEN, in: ["header:Authorization", "query:sig"]}
accounts: {are: STORAGE_ACCOUNT, required: true}
default: read
actions:
  read:
    summary: get and list blobs
    routes:
      - {methods: GET, paths: /*/**, without: {"query:comp": {not: [list, metadata, blocklist, pagelist, tags]}}}
  write:
    summary: put and delete blobs, also in blocks; no ACL or other setting
    routes:
      - methods: [PUT, DELETE]
        paths: /*/*/**
        without:
          query:comp: {not: [block, blocklist, appendblock, page, metadata, properties, tags, lease]}
          query:restype: "**"
          header:x-ms-*-source*: "**"
  fetch:
    summary: have Azure copy a blob from any URL
    routes:
      - {methods: PUT, paths: /*/*/**, with: {"header:x-ms-copy-source": "**"}, without: {"query:restype": "**"}}
tests:
  - allow: {service: azure-blob, actions: [read, write], accounts: ours}
    tests:
      - {allow: "GET https://ours.blob.core.windows.net/c?restype=container&comp=list", account: ours}
      - {allow: "PUT https://ours.blob.core.windows.net/c/b?comp=block&blockid=AA", action: write}
      - {deny: PUT https://theirs.blob.core.windows.net/c/b, reason: account_not_allowed}
      - {deny: "PUT https://ours.blob.core.windows.net/c/b?sig=other", reason: foreign_credential}
      - {deny: "PUT https://ours.blob.core.windows.net/c?restype=container&comp=acl"}
      - {deny: "POST https://ours.blob.core.windows.net/?restype=service&comp=userdelegationkey"}
      - {deny: PUT https://ours.blob.core.windows.net/c/b, headers: &copy {x-ms-copy-source: "https://a.example/x"}}
  - allow: {service: azure-blob, actions: fetch, accounts: ours}
    tests:
      - {allow: PUT https://ours.blob.core.windows.net/c/b, headers: *copy}
      - {deny: PUT https://ours.blob.core.windows.net/c/b}
