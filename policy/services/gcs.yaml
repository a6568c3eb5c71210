version: 1
summary: Google Cloud Storage, by its JSON API and by plain object URLs
gets_out: >-
  A bucket's name does not say who owns it: list names in full, since anyone can register one that fits a pattern.
  What is written is seen by all who can read the bucket. The metadata of a multipart or resumable upload is not read,
  and can give the object an ACL unless the bucket has uniform access. Batches and form uploads are in no action.
hosts:
  api: {names: storage.googleapis.com, self_hosted: /}
  bucket: {names: "{account}.storage.googleapis.com"}
credential: {env: [CLOUDSDK_AUTH_ACCESS_TOKEN, GOOGLE_OAUTH_ACCESS_TOKEN], in: "header:Authorization"}
watch: ["query:key", "query:$key", "query:oauth_token", "query:bearer_token", "query:$httpHeaders"]
accounts: {are: BUCKET, required: true}
encoded_slashes: literal
default: read
actions:
  read:
    summary: get and list objects
    routes:
      - methods: GET
        paths: ["/storage/v1/b/{account}", "/storage/v1/b/{account}/o", "/{storage,download/storage}/v1/b/{account}/o/*"]
      - paths: "/{account}/**"
        except: &json /{storage,download,upload,batch}/**
        <<: &read
          methods: GET
          only_query: [list-type, prefix, delimiter, marker, max-keys, continuation-token, generation, response-*, X-Goog-*]
      - {hosts: bucket, paths: /**, except: *json, <<: *read}
  write:
    summary: upload, copy and delete objects; no ACL, policy or other setting
    routes:
      - methods: [POST, PUT]
        paths: "/upload/storage/v1/b/{account}/o"
        only_query: [uploadType, upload_id, name, contentEncoding, if*Match, alt, fields, prettyPrint, projection]
      - methods: POST
        paths:
          - /storage/v1/b/{account}/o/*/{copyTo,rewriteTo}/b/{account}/o/*
          - /storage/v1/b/{account}/o/*/compose
        only_query: [rewriteToken, sourceGeneration, if*Match, alt, fields, prettyPrint, projection]
        without: {"json:/**/acl": "**"}
      - {methods: DELETE, paths: "/storage/v1/b/{account}/o/*"}
      - paths: "/{account}/*/**"
        <<: &object
          methods: [PUT, DELETE]
          except: *json
          only_query: [generation]
          other_accounts: {"header:x-goog-copy-source": first_segment, "header:x-amz-copy-source": first_segment}
          without: {"header:x-*-acl": {not: private}, "header:x-amz-grant-*": "**"}
      - {hosts: bucket, paths: /*/**, <<: *object}
tests:
  - allow: {service: gcs, actions: [read, write], accounts: ours}
    tests:
      - {allow: "GET https://storage.googleapis.com/download/storage/v1/b/ours/o/a%2Fb?alt=media", account: ours}
      - {allow: GET https://storage.googleapis.com/ours/a/b}
      - {allow: PUT https://ours.storage.googleapis.com/a/b, action: write}
      - {allow: "POST https://storage.googleapis.com/upload/storage/v1/b/ours/o?uploadType=media&name=a"}
      - {allow: POST https://storage.googleapis.com/storage/v1/b/ours/o/a/copyTo/b/ours/o/b}
      - {deny: POST https://storage.googleapis.com/storage/v1/b/ours/o/a/copyTo/b/theirs/o/b, account: theirs}
      - {deny: PUT https://storage.googleapis.com/ours/b, headers: {x-goog-copy-source: theirs/a}, account: theirs}
      - {deny: "POST https://storage.googleapis.com/upload/storage/v1/b/theirs/o?name=a", reason: account_not_allowed}
      - {deny: "POST https://storage.googleapis.com/upload/storage/v1/b/ours/o?name=a&predefinedAcl=publicRead"}
      - {deny: PUT https://ours.storage.googleapis.com/upload/storage/v1/b/theirs/o}
      - {deny: PUT https://storage.googleapis.com/storage/v1/b/ours/iam}
      - {deny: PUT https://ours.storage.googleapis.com/a, headers: {x-goog-acl: public-read}}
      - {deny: POST https://storage.googleapis.com/batch/storage/v1}
