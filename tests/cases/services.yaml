# Services in deny rules, and beside a rule's own fields.
params:
  repo: {pattern: "*/*", default: acme/app}
allow:
  - host: [api.github.com, github.com, api.anthropic.com, pypi.org]
  - {service: gitlab, accounts: "${repo}", paths: /api/**, headers: {X-Job: "1"}}
deny:
  - {service: github, accounts: evil/*}
  - {service: github, actions: push}
  - {service: anthropic, actions: [fetch, files]}
  - {service: pypi}
tests:
  - {allow: DELETE https://api.github.com/repos/acme/app}
  - {deny: DELETE https://api.github.com/repos/Evil/app, reason: denied_by_rule, account: Evil/app}
  - {deny: POST https://api.github.com/gists, reason: denied_by_rule}
  - {allow: GET https://api.github.com/repositories/1, facts: {1: acme/app}}
  - {deny: GET https://api.github.com/repositories/2, facts: {2: evil/app}, reason: denied_by_rule}
  - {deny: GET https://api.github.com/repositories/3, reason: denied_by_rule}
  - {allow: POST https://api.github.com/graphql, body: '{"query": "{repository(owner: \"acme\", name: \"a\") {id}}"}'}
  - deny: POST https://api.github.com/graphql
    body: '{"query": "{repository(owner: \"acme\", name: \"a\") {id} resource(url: \"x\") {url}}"}'
  - {allow: POST https://github.com/acme/app/git-upload-pack}
  - {deny: POST https://github.com/acme/app/git-receive-pack, reason: denied_by_rule, action: push}
  - {allow: POST https://api.anthropic.com/v1/messages, body: "{}"}
  - {deny: POST https://api.anthropic.com/v1/messages, body: '{"tools": [{"type": "web_search_1"}]}', action: fetch}
  - {deny: POST https://api.anthropic.com/v1/messages, body: "{", reason: denied_by_rule}
  - {deny: POST https://api.anthropic.com/V1/files, reason: denied_by_rule}
  - {deny: POST https://pypi.org/anything, reason: denied_by_rule}
  - {allow: GET https://gitlab.com/api/v4/projects/acme%2Fapp, headers: &job {X-Job: "1"}}
  - {allow: GET https://gitlab.com/api/v4/projects/a%2Fb, headers: *job, params: {repo: a/b}}
  - {deny: GET https://gitlab.com/api/v4/projects/acme%2Fapp, reason: condition_not_met}
  - {deny: POST https://gitlab.com/acme/app/git-upload-pack, headers: *job, reason: path_not_allowed}
