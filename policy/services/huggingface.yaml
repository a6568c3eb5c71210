version: 1
summary: the Hugging Face Hub
gets_out: >-
  A repository's owner sees how often it is downloaded. The download hosts serve any signed link. With `write`, what is
  committed is seen by all who can read the repository. Large-file uploads are in no action. Xet downloads are
  allowed, but clients are told not to use them: the hosts that hold their data change.
hosts:
  hub: {names: huggingface.co, self_hosted: /}
  downloads:
    names: ["cdn-lfs{,-us-1,-eu-1}.hf.co", "us.{aws,gcp}.cdn.hf.co", cas-bridge.xethub.hf.co]
    anonymous: true
  xet_data: {names: "transfer.xethub{,-eu}.hf.co", anonymous: true}
  xet: {names: "cas-server.xethub{,-eu}.hf.co", anonymous: true}
credential: {env: HF_TOKEN, in: "header:Authorization", prefix: hf_}
environment: {HF_HUB_DISABLE_XET: "1"}
accounts: {are: OWNER/REPOSITORY, case: any}
encoded_slashes: literal
default: read
actions:
  read:
    summary: download and list models, datasets and spaces
    routes:
      - methods: GET
        paths: ["/{datasets,spaces}/{account}/{account}/resolve/**", "/{account}/{account}/resolve/**", "/{account}/resolve/**"]
        except: /api/**
      - methods: GET
        paths:
          - /api/{models,datasets,spaces}/{account}/{account}
          - /api/{models,datasets,spaces}/{account}/{account}/{revision,tree,refs,commits}/**
          - /api/resolve-cache/{models,datasets,spaces}/{account}/{account}/**
      - {methods: POST, paths: "/api/{models,datasets,spaces}/{account}/{account}/paths-info/*"}
      - {methods: GET, paths: "/api/{models,datasets,spaces}"}
      - {methods: GET, paths: /api/whoami-v2, no_account: true}
      - {hosts: downloads, methods: GET, paths: /**, no_account: true}
      - methods: GET
        paths: "/api/{models,datasets,spaces}/{account}/{account}/xet-read-token/*"
        hands_out:
          - {token: "json:/accessToken", for: "json:/casUrl"}
          - {token: "header:X-Xet-Access-Token", for: "header:X-Xet-Cas-Url"}
      - {hosts: xet, methods: GET, paths: "/{v1,v2}/reconstructions/*", no_account: true}
      - {hosts: xet, methods: POST, paths: /v1/reconstructions, no_account: true}
      - {hosts: xet_data, methods: GET, paths: /**, no_account: true}
  write:
    summary: commit small files to a model or dataset that exists
    routes:
      - {methods: POST, paths: "/api/{models,datasets}/{account}/{account}/{preupload,commit}/*"}
tests:
  - allow: {service: huggingface, accounts: acme/*}
    tests:
      - {allow: HEAD https://huggingface.co/acme/model/resolve/refs%2Fpr%2F1/config.json, account: acme/model}
      - {allow: GET https://huggingface.co/datasets/acme/data/resolve/main/a.csv, account: acme/data}
      - {allow: POST https://huggingface.co/api/models/acme/model/paths-info/main}
      - {allow: "GET https://cdn-lfs-us-1.hf.co/repos/1?Signature=x"}
      - {allow: GET https://huggingface.co/api/models/acme/model/xet-read-token/main}
      - {allow: GET https://cas-server.xethub.hf.co/v1/reconstructions/1}
      - {deny: POST https://cas-server.xethub.hf.co/v1/shards}
      - {deny: GET https://huggingface.co/evil/model/resolve/main/x, reason: account_not_allowed}
      - {deny: GET https://huggingface.co/api/models/acme/model/xet-write-token/main}
      - {deny: POST https://huggingface.co/api/models/acme/model/commit/main}
  - allow: {service: huggingface, actions: write, accounts: acme/*}
    tests:
      - {allow: POST https://huggingface.co/api/models/acme/model/commit/main}
      - {deny: POST https://huggingface.co/api/models/evil/model/commit/main, reason: account_not_allowed}
      - {deny: POST https://huggingface.co/api/repos/move}
