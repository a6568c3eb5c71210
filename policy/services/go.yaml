version: 1
summary: the Go module proxy and checksum database, or with `host` another proxy
gets_out: >-
  The proxy fetches a module that it lacks from the host in the module's name, so a name can carry data to any server.
  List module paths in `accounts` to close that.
hosts:
  proxy: {names: proxy.golang.org, self_hosted: /}
  sums: {names: sum.golang.org, self_hosted: /sumdb/sum.golang.org, anonymous: true}
  files: {names: storage.googleapis.com, anonymous: true}
accounts: {are: MODULE, escaped_capitals: true}
default: read
actions:
  read:
    summary: find, download and verify modules
    routes:
      - {methods: GET, paths: ["/{account:**}/@v/*", "/{account:**}/@latest"], only_query: []}
      - {methods: GET, paths: /sumdb/*/supported, no_account: true}
      - {hosts: sums, methods: GET, paths: "/lookup/{account:**}", account_suffix: "@*", only_query: []}
      - {hosts: sums, methods: GET, paths: [/latest, /tile/**], no_account: true}
      - {hosts: files, methods: GET, paths: /proxy-golang-org-prod/**, no_account: true}
tests:
  - allow: {service: go, accounts: golang.org/x/*}
    tests:
      - {allow: GET https://proxy.golang.org/golang.org/x/net/@v/v0.1.0.zip, account: golang.org/x/net}
      - {allow: GET https://sum.golang.org/lookup/golang.org/x/net@v0.1.0, account: golang.org/x/net}
      - {allow: GET https://sum.golang.org/tile/8/0/001}
      - {allow: "GET https://storage.googleapis.com/proxy-golang-org-prod/a.zip?Signature=x"}
      - {deny: GET https://proxy.golang.org/evil.example/data/@latest, reason: account_not_allowed}
      - {deny: GET https://sum.golang.org/lookup/evil.example/data@v1.0.0, reason: account_not_allowed}
      - {deny: GET https://storage.googleapis.com/theirs/a, reason: path_not_allowed}
  - allow: {service: go, accounts: [github.com/BurntSushi/toml, "github.com/!azure/*"]}
    tests:
      - {allow: "GET https://proxy.golang.org/github.com/!burnt!sushi/toml/@v/list"}
      - {allow: "GET https://sum.golang.org/lookup/github.com/%21burnt%21sushi/toml@v1.0.0"}
      - {allow: "GET https://proxy.golang.org/github.com/!azure/sdk/@latest"}
      - {deny: GET https://proxy.golang.org/github.com/burntsushi/toml/@v/list, reason: account_not_allowed}
