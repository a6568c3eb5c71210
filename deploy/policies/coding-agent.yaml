# An agent that works on one repository: it pushes to its own branches and opens pull requests.
#   sallyport secret set anthropic; sallyport secret set github
#   sallyport run -p coding-agent.yaml --param repo=acme/app --allow npm -- agent
version: 1

params:
  repo: {pattern: "*/*", default: acme/app}

credentials:
  anthropic: {secret: "store://anthropic"}
  github: {secret: "store://github"}

allow:
  - id: model
    service: anthropic
    credential: anthropic
  - id: repository
    service: github
    actions: [read, push, pull_request]
    accounts: ["${repo}"]
    git: {refs: ["refs/heads/agent/**"]}
    credential: github
  - service: pypi
  - service: crates

limits: {requests_per_second: 200, upload: 2GiB}

tests:
  - allow: POST https://api.anthropic.com/v1/messages
    headers: {X-Api-Key: "{token:anthropic}"}
    body: '{"messages": []}'
  - deny: POST https://api.anthropic.com/v1/messages
    headers: {X-Api-Key: someone-elses-key}
    reason: foreign_credential
  - allow: POST https://github.com/acme/app.git/git-receive-pack
    headers: &github {Authorization: "Bearer {token:github}"}
    push: refs/heads/agent/fix
  - deny: POST https://github.com/acme/app.git/git-receive-pack
    headers: *github
    push: refs/heads/main
    reason: condition_not_met
  - deny: POST https://api.github.com/repos/other/app/pulls
    headers: *github
    reason: account_not_allowed
  - deny: POST https://api.github.com/gists
    headers: *github
