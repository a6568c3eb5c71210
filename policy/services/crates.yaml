version: 1
summary: crates.io's sparse index and downloads, or with `host` a mirror of them
gets_out: >-
  Download counts are public, so the choice of crates can signal a little to their owner. A caching mirror passes the
  names that it lacks to its upstream.
hosts:
  index: {names: index.crates.io, self_hosted: /}
  files: {names: static.crates.io, self_hosted: /, anonymous: true}
default: read
actions:
  read:
    summary: find and download crates
    routes:
      - {methods: GET, paths: [/config.json, "/{1,2}/*", /*/*/*], except: /api/v1/**, only_query: []}
      - {hosts: files, methods: GET, paths: ["/{crates,api/v1/crates}/*/*/download", /crates/*/*.crate], only_query: []}
tests:
  - allow: {service: crates}
    tests:
      - {allow: GET https://index.crates.io/config.json}
      - {allow: GET https://index.crates.io/se/rd/serde}
      - {allow: GET https://static.crates.io/crates/serde/1.0.0/download}
      - {deny: PUT https://crates.io/api/v1/crates/new, reason: host_not_allowed}
      - {deny: PUT https://index.crates.io/se/rd/serde, reason: method_not_allowed}
