version: 1
summary: a server of conda channels, named by `host`
gets_out: >-
  On a public server anyone can own a channel and sees its download counts; list yours in `accounts`. A channel that
  redirects to another host needs a rule for that host. A token in the path (/t/TOKEN/) is refused.
hosts:
  server: {self_hosted: /}
accounts: {are: CHANNEL}
default: read
actions:
  read:
    summary: download indexes and packages
    routes:
      - methods: GET
        paths:
          - /pkgs/{account}/**/{*.json,*.zst,*.bz2,*.jlap,*.conda}
          - /{account}/**/{*.json,*.zst,*.bz2,*.jlap,*.conda}
        except: /t/**
        only_query: []
tests:
  - allow: {service: conda, host: conda.corp.example, accounts: [science, main]}
    tests:
      - {allow: HEAD https://conda.corp.example/science/linux-64/repodata.json.zst, account: science}
      - {allow: GET https://conda.corp.example/pkgs/main/noarch/a-1-0.conda, account: main}
      - {deny: GET https://conda.corp.example/evil/noarch/repodata.json, reason: account_not_allowed}
      - {deny: GET https://conda.corp.example/t/other/science/noarch/repodata.json, reason: path_not_allowed}
      - {deny: PUT https://conda.corp.example/science/noarch/a-1-0.conda, reason: method_not_allowed}
