version: 1
summary: an npm registry, named by `host`
gets_out: >-
  Download counts are public, so the choice of packages can signal a little to their owner. A caching mirror passes the
  names that it lacks to its upstream, and an audit sends the registry a body that is not read.
hosts:
  registry: {self_hosted: /}
credential: {env: NPM_TOKEN, in: "header:Authorization", prefix: npm_}
accounts: {are: PACKAGE or @SCOPE/PACKAGE}
default: read
actions:
  read:
    summary: find, download and audit packages
    routes:
      - methods: GET
        paths:
          - /{account:@*%2F*}/**
          - /{account:@*}/{account}
          - /{account:@*}/{account}/*
          - /{account:@*}/{account}/-/**
          - /{account}
          - /{account}/*
          - /{account}/-/**
        except: /-/**
        only_query: []
      - {methods: GET, paths: [/-/ping, /-/npm/v1/keys], no_account: true}
      - {methods: GET, paths: /-/v1/search}
      - {methods: POST, paths: [/-/npm/v1/security/advisories/bulk, /-/npm/v1/security/audits/quick], no_account: true}
tests:
  - allow: {service: npm, host: npm.corp.example, accounts: ["@acme/*", left-pad]}
    tests:
      - {allow: GET https://npm.corp.example/left-pad, account: left-pad}
      - {allow: GET https://npm.corp.example/@acme%2fui, account: "@acme/ui"}
      - {allow: GET https://npm.corp.example/@acme%2Fui/1.0.0}
      - {allow: GET https://npm.corp.example/@acme/ui/-/ui-1.0.0.tgz}
      - {allow: POST https://npm.corp.example/-/npm/v1/security/advisories/bulk}
      - {deny: GET https://npm.corp.example/@evil%2fui, reason: account_not_allowed}
      - {deny: PUT https://npm.corp.example/left-pad, reason: method_not_allowed}
      - {deny: GET https://npm.corp.example/-/npm/v1/tokens, reason: path_not_allowed}
      - {deny: PUT https://npm.corp.example/-/user/org.couchdb.user:a, reason: path_not_allowed}
