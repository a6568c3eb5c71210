version: 1
summary: Amazon S3, and with `host` any store that speaks its API
gets_out: >-
  A bucket's name does not say who owns it: list names in full, since anyone can register one that fits a pattern.
  What is written is seen by all who can read the bucket. A form upload carries a signature that is not the session's,
  so it needs `foreign_credentials: pass`, and its signer's logs see it. Access points and directory buckets are in no action.
lists:
  region:
    [us-east-1, us-east-2, us-west-1, us-west-2, us-gov-east-1, us-gov-west-1, ca-central-1, ca-west-1, mx-central-1,
     sa-east-1, eu-central-1, eu-central-2, eu-north-1, eu-south-1, eu-south-2, eu-west-1, eu-west-2, eu-west-3,
     af-south-1, il-central-1, me-central-1, me-south-1, ap-east-1, ap-east-2, ap-northeast-1, ap-northeast-2,
     ap-northeast-3, ap-south-1, ap-south-2, ap-southeast-1, ap-southeast-2, ap-southeast-3, ap-southeast-4,
     ap-southeast-5, ap-southeast-6, ap-southeast-7]
hosts:
  # A wildcard for the region would also match other people's buckets, whose names may hold dots.
  path:
    names: [s3.amazonaws.com, "{s3.,s3-,s3.dualstack.,s3-fips.}{region}.amazonaws.com"]
    self_hosted: /
  bucket:
    names: ["{account}.{s3,s3-accelerate}.amazonaws.com", "{account}.{s3.,s3-,s3.dualstack.,s3-fips.}{region}.amazonaws.com"]
    self_hosted: /
accounts: {are: BUCKET, required: true}
default: read
actions:
  read:
    summary: get and list objects
    routes:
      - hosts: path
        paths: "/{account}/**"
        <<: &read
          methods: GET
          # A query key selects the operation, so only these pass.
          only_query:
            [list-type, prefix, delimiter, marker, max-keys, continuation-token, start-after, encoding-type, fetch-owner,
             location, versions, versionId, version-id-marker, key-marker, partNumber, attributes, tagging, response-*, x-id,
             X-Amz-*, AWSAccessKeyId, Expires, Signature]
      - {hosts: bucket, paths: /**, <<: *read}
  write:
    summary: put, copy and delete objects, also in parts or by form; no ACL, policy or other setting
    routes:
      - hosts: path
        paths: "/{account}/*/**"
        <<: &object
          methods: [PUT, DELETE]
          only_query: [partNumber, uploadId, versionId, tagging, x-id, X-Amz-Algorithm, X-Amz-Credential, X-Amz-Date,
                       X-Amz-Expires, X-Amz-SignedHeaders, X-Amz-Signature, X-Amz-Security-Token]
          other_accounts: {"header:x-amz-copy-source": first_segment}
          without: &sharing
            header:x-amz-acl: {not: [private, bucket-owner-full-control]}
            header:x-amz-grant-*: "**"
            header:x-amz-website-redirect-location: "**"
      - {hosts: bucket, paths: /*/**, <<: *object}
      - {hosts: path, paths: "/{account}/*/**", <<: &begin {methods: POST, query: {uploads: ""}, only_query: [uploads, x-id], without: *sharing}}
      - {hosts: bucket, paths: /*/**, <<: *begin}
      - hosts: path
        paths: "/{account}/*/**"
        <<: &parts
          methods: [GET, POST]
          query: {uploadId: "**"}
          only_query: [uploadId, max-parts, part-number-marker, x-id]
          without: &form {"header:content-type": "**multipart/**"}
      - {hosts: bucket, paths: /*/**, <<: *parts}
      - {hosts: path, paths: "/{account}", <<: &bulk {methods: POST, query: {delete: ""}, only_query: [delete, x-id], without: *form}}
      - {hosts: bucket, paths: /, <<: *bulk}
      - hosts: path
        paths: "/{account}"
        <<: &by_form
          methods: POST
          only_query: []
          with: *form
          presigned: true
          optional_token: true
          without:
            <<: *sharing
            form:{acl,x-amz-acl}: {not: [private, bucket-owner-full-control]}
            form:{x-amz-grant-*,x-amz-website-redirect-location}: "**"
      - {hosts: bucket, paths: /, <<: *by_form}
tests:
  - allow: {service: s3, actions: [read, write], accounts: ours}
    tests:
      - {allow: GET https://ours.s3.amazonaws.com/a//b%2Fc, account: ours, action: read}
      - {allow: "GET https://s3.eu-west-1.amazonaws.com/ours?list-type=2&prefix=a", account: ours}
      - {allow: PUT https://ours.s3.dualstack.us-east-2.amazonaws.com/key, action: write}
      - {allow: "POST https://ours.s3.amazonaws.com/key?uploads"}
      - {allow: "PUT https://s3.amazonaws.com/ours/key?partNumber=1&uploadId=x"}
      - {allow: "POST https://s3.amazonaws.com/ours/key?uploadId=x"}
      - {allow: "POST https://ours.s3.amazonaws.com/?delete"}
      - {deny: PUT https://theirs.s3.amazonaws.com/ours/key, reason: account_not_allowed}
      - {deny: PUT https://s3.amazonaws.com/theirs/ours, reason: account_not_allowed}
      - {deny: PUT https://ours.s3.s3-us-west-2.amazonaws.com/key, reason: host_not_allowed}
      - {deny: GET https://s3.amazonaws.com/}
      - {allow: PUT https://ours.s3.amazonaws.com/b, headers: {x-amz-copy-source: "/ours/a?versionId=1"}}
      - {allow: PUT https://ours.s3.amazonaws.com/b, headers: {x-amz-copy-source: ours%2Fa}}
      - {deny: PUT https://ours.s3.amazonaws.com/b, headers: {x-amz-copy-source: theirs/a}, account: theirs}
      - {deny: PUT https://ours.s3.amazonaws.com/b, headers: {x-amz-copy-source: ours/%2e%2e/theirs/a}}
      - {deny: "PUT https://ours.s3.amazonaws.com/b?x-amz-copy-source=theirs/a"}
      - {deny: "PUT https://ours.s3.amazonaws.com/key?acl"}
      - {deny: "PUT https://ours.s3.amazonaws.com/?policy"}
      - {deny: "GET https://ours.s3.amazonaws.com/?session"}
      - {deny: DELETE https://s3.amazonaws.com/ours/}
      - {deny: DELETE https://s3.amazonaws.com/ours//}
      - {deny: PUT https://ours.s3.amazonaws.com/key, headers: {x-amz-acl: public-read}}
      - {deny: PUT https://ours.s3.amazonaws.com/key, headers: {x-amz-grant-read: id=1}}
      - {deny: "PUT https://ours.s3.amazonaws.com/key?X-Amz-Signature=other", reason: foreign_credential}
      - deny: POST https://ours.s3.amazonaws.com/
        headers: &upload {Content-Type: multipart/form-data; boundary=x}
        body: &private "--x\r\nContent-Disposition: form-data; name=acl\r\n\r\nprivate\r\n--x--\r\n"
        reason: foreign_credential
      - {deny: "POST https://ours.s3.amazonaws.com/?delete", headers: *upload}
  - allow: {service: s3, actions: write, accounts: ours, foreign_credentials: pass}
    tests:
      - {allow: POST https://ours.s3.amazonaws.com/, headers: *upload, body: *private, action: write}
      - {allow: POST https://s3.amazonaws.com/ours, headers: *upload, body: *private}
      - {deny: POST https://s3.amazonaws.com/theirs, headers: *upload, body: *private, reason: account_not_allowed}
      - {deny: POST https://ours.s3.amazonaws.com/, headers: *upload, body: not a form}
      - deny: POST https://ours.s3.amazonaws.com/
        headers: *upload
        body: "--x\r\nContent-Disposition: form-data; name=ACL\r\n\r\npublic-read\r\n--x--\r\n"
  - allow: {service: s3, host: ["store.corp.example:9000", "{account}.store.corp.example:9000"], accounts: ours}
    tests:
      - {allow: GET https://store.corp.example:9000/ours/key}
      - {allow: GET https://ours.store.corp.example:9000/key}
      - {deny: GET https://store.corp.example:9000/theirs/key, reason: account_not_allowed}
      - {deny: PUT https://store.corp.example:9000/ours/key, reason: method_not_allowed}
