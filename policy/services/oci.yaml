version: 1
summary: Docker Hub, and with `host` any OCI registry and its token server
gets_out: >-
  A repository's owner sees how often it is pulled. The download hosts serve any signed link. With `push`, what is pushed
  is seen by all who can pull the repository. The token server is told any scope that the client asks for.
hosts:
  registry: {names: [registry-1.docker.io, auth.docker.io], self_hosted: /}
  downloads:
    names:
      - production.{cloudflare,cloudfront}.docker.com
      - docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com
    anonymous: true
credential: {env: REGISTRY_TOKEN, in: "header:Authorization"}
accounts: {are: REPOSITORY}
default: pull
actions:
  pull:
    summary: log in, list tags and pull images
    routes:
      # A client asks without a login first, to learn where the token server is.
      - {methods: GET, paths: /v2, no_account: true, optional_token: true}
      - methods: GET
        paths: [/token, /auth, "/v2/{token,auth}", /jwt/auth, /service/token, /oauth2/token]
        no_account: true
        optional_token: true
        hands_out: [{token: "json:/token"}, {token: "json:/access_token"}, {token: "json:/refresh_token"}]
      - methods: GET
        paths: ["/v2/{account}/{account:**}/{manifests,blobs,referrers}/*", "/v2/{account}/{account:**}/tags/list"]
      - {hosts: downloads, methods: GET, paths: /**, no_account: true}
  push:
    summary: push images; list it together with `pull`
    routes:
      - methods: POST
        paths: "/v2/{account}/{account:**}/blobs/uploads"
        other_accounts: {"query:from": whole}
      - {methods: [GET, PATCH, PUT, DELETE], paths: "/v2/{account}/{account:**}/blobs/uploads/*"}
      - {methods: PUT, paths: "/v2/{account}/{account:**}/manifests/*"}
tests:
  - allow: {service: oci, accounts: [library/*, acme/**]}
    tests:
      - {allow: GET https://registry-1.docker.io/v2/}
      - {allow: "GET https://auth.docker.io/token?scope=repository:library/debian:pull"}
      - {allow: HEAD https://registry-1.docker.io/v2/library/debian/manifests/12, account: library/debian}
      - {allow: "GET https://registry-1.docker.io/v2/acme/team/app/blobs/sha256:00", account: acme/team/app}
      - {allow: GET https://registry-1.docker.io/v2/acme/app/tags/list, account: acme/app}
      - {deny: GET https://registry-1.docker.io/v2/evil/app/manifests/1, reason: account_not_allowed}
      - {deny: GET https://registry-1.docker.io/v2/library/debian/manifests/x/manifests/1, reason: account_not_allowed}
      - {deny: GET https://registry-1.docker.io/v2/_catalog}
      - {deny: PUT https://registry-1.docker.io/v2/acme/app/manifests/1}
      - deny: GET https://registry-1.docker.io/v2/acme/app/manifests/1
        headers: {Authorization: Bearer their-own}
        reason: foreign_credential
  - allow: {service: oci, host: registry.corp.example, actions: [pull, push], accounts: [app, base]}
    tests:
      - {allow: PUT https://registry.corp.example/v2/app/manifests/1, account: app, action: push}
      - {allow: "POST https://registry.corp.example/v2/app/blobs/uploads/?mount=sha256:00&from=base"}
      - {allow: PATCH https://registry.corp.example/v2/app/blobs/uploads/1}
      - {deny: "POST https://registry.corp.example/v2/app/blobs/uploads/?mount=sha256:00&from=hidden", account: hidden}
      - {deny: DELETE https://registry.corp.example/v2/app/manifests/1}
