version: 1
summary: Anthropic's model API
gets_out: >-
  Whatever is in a prompt reaches Anthropic, under your account. With `fetch`, the provider visits any address that a
  request names, which carries data to anyone. A server tool that this description does not know counts as `fetch`.
hosts:
  api: {names: api.anthropic.com, self_hosted: /}
credential: {env: ANTHROPIC_API_KEY, in: ["header:X-Api-Key", "header:Authorization"], prefix: sk-ant-api03-}
held_body: 64MiB
default: inference
actions:
  inference:
    summary: messages, token counts and the list of models
    routes:
      - {methods: GET, paths: [/v1/models, /v1/models/*]}
      - methods: POST
        paths: &messages [/v1/messages, /v1/messages/count_tokens]
        without: &outside
          json:/{,requests/*/params/}mcp_servers/*: "**"
          json:/{,requests/*/params/}tools/*/type:
            not: [custom, bash_*, text_editor_*, computer_*, memory_*, tool_search_*, code_execution_*]
          json:/**/content/*/source/url: "**"
  fetch:
    summary: messages that have the provider search the web, fetch a URL or call an MCP server
    routes:
      - {methods: POST, paths: *messages, with: *outside}
  batches:
    summary: batches of messages, none of which fetches
    routes:
      - {methods: [GET, POST, DELETE], paths: /v1/messages/batches/**, without: *outside}
  files:
    summary: upload, read and delete files
    routes:
      - {methods: [GET, POST, DELETE], paths: /v1/files/**}
  admin:
    summary: the organization's members, workspaces and keys
    routes:
      - {methods: [GET, POST, DELETE], paths: /v1/organizations/**}
tests:
  - credentials: &ours {key: {secret: "store://key"}}
    allow: {service: anthropic, credential: key}
    tests:
      - allow: POST https://api.anthropic.com/v1/messages?beta=true
        headers: &token {X-Api-Key: "{token:key}"}
        body: '{"tools": [{"name": "ls"}, {"type": "bash_20250124"}], "messages": [{"content": "https://a.example"}]}'
        action: inference
        credential: key
      - allow: POST https://api.anthropic.com/v1/messages
        headers: *token
        body: '{"tools": [{"input_schema": {"properties": {"tools": {"items": {"type": "string"}}}}}]}'
      - {allow: GET https://api.anthropic.com/v1/models, headers: {Authorization: "Bearer {token:key}"}}
      - {deny: POST https://api.anthropic.com/v1/messages, headers: {X-Api-Key: sk-ant-other}, reason: foreign_credential}
      - {deny: POST https://api.anthropic.com/v1/files, headers: *token, reason: path_not_allowed}
      - {deny: POST https://api.anthropic.com/v1/oauth/token, headers: *token, reason: path_not_allowed}
      - {deny: POST https://api.anthropic.com/v1/messages/batches, headers: *token, reason: path_not_allowed}
      - &refused
        deny: POST https://api.anthropic.com/v1/messages
        headers: *token
        body: &search '{"tools": [{"name": "ls"}, {"type": "web_fetch_20250910"}]}'
        reason: condition_not_met
      - {<<: *refused, body: '{"mcp_servers": [{"url": "https://a.example"}]}'}
      - {<<: *refused, body: '{"messages": [{"content": [{"content": [{"source": {"url": "https://a.example"}}]}]}]}'}
      - {<<: *refused, body: '{"tools": [], "Tools": [{"typ\u0065": "web_search_20250305"}]}'}
      - {<<: *refused, body: '{"tools": ['}
  - credentials: *ours
    allow: {service: anthropic, actions: [inference, fetch, files, batches], credential: key}
    tests:
      - {allow: POST https://api.anthropic.com/v1/messages, headers: *token, body: *search, action: fetch}
      - {allow: POST https://api.anthropic.com/v1/files, headers: *token, action: files}
      - {deny: POST https://api.anthropic.com/v1/files, headers: {X-Api-Key: sk-ant-other}, reason: foreign_credential}
      - {allow: POST https://api.anthropic.com/v1/messages/batches, headers: *token, body: '{"requests": []}'}
      - deny: POST https://api.anthropic.com/v1/messages/batches
        headers: *token
        body: '{"requests": [{"params": {"tools": [{"type": "web_search_20250305"}]}}]}'
      - {deny: GET https://api.anthropic.com/v1/organizations/api_keys, headers: *token}
