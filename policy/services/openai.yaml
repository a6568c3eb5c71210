version: 1
summary: OpenAI's model API
gets_out: >-
  Whatever is in a prompt reaches OpenAI, under your account. With `fetch`, the provider visits any address that a
  request names. So it does with `realtime`, whose messages are not read, and through a prompt stored in your account
  that has such a tool. A hosted tool that this description does not know counts as `fetch`.
hosts:
  api: {names: [api.openai.com, us.api.openai.com, eu.api.openai.com, ae.api.openai.com], self_hosted: /}
credential:
  env: OPENAI_API_KEY
  in: ["header:Authorization", "websocket-protocol:openai-insecure-api-key."]
  prefix: sk-
held_body: 64MiB
default: inference
actions:
  inference:
    summary: responses, chat completions, embeddings and the list of models
    routes:
      - {methods: GET, paths: [/v1/models, /v1/models/*, /v1/responses/*, /v1/responses/*/input_items]}
      - {methods: POST, paths: /v1/responses/*/cancel}
      - methods: POST
        paths: &prompts
          - /v1/responses
          - /v1/responses/compact
          - /v1/responses/input_tokens
          - /v1/chat/completions
          - /v1/completions
          - /v1/embeddings
          - /v1/moderations
        without: &outside
          json:/{,tools/*/,input/*/}tools/*/type:
            not: [function, custom, namespace, local_shell, apply_patch, computer*, file_search, image_generation, tool_search]
          json:/web_search_options: "**"
          json:/model: "**search**"
          json:/**/image_url: {not: "data:**"}
          json:/**/image_url/url: {not: "data:**"}
          json:/**/file_url: {not: "data:**"}
  fetch:
    summary: requests that have the provider search the web, fetch a URL, run code or call an MCP server
    routes:
      - {methods: POST, paths: *prompts, with: *outside}
  realtime:
    summary: the Realtime and Responses WebSockets
    routes:
      - {methods: WEBSOCKET, paths: [/v1/realtime, /v1/responses]}
  files:
    summary: files, uploads and vector stores
    routes:
      - {methods: [GET, POST, DELETE], paths: [/v1/files/**, /v1/uploads/**, /v1/vector_stores/**]}
  admin:
    summary: the organization's members, projects and keys
    routes:
      - {methods: [GET, POST, DELETE], paths: /v1/organization/**}
tests:
  - credentials: &ours {key: {secret: "store://key"}}
    allow: {service: openai, credential: key}
    tests:
      - allow: POST https://api.openai.com/v1/chat/completions
        headers: &token {Authorization: "Bearer {token:key}"}
        body: '{"messages": [{"content": [{"image_url": {"url": "data:image/png;base64,AAAA"}}]}]}'
        action: inference
      - allow: POST https://eu.api.openai.com/v1/responses
        headers: *token
        body: '{"tools": [{"type": "function", "parameters": {"properties": {"file_url": {"type": "string"}}}}]}'
      - {deny: POST https://api.openai.com/v1/responses, headers: {Authorization: Bearer sk-other}, reason: foreign_credential}
      - {deny: POST https://api.openai.com/v1/files, headers: *token, reason: path_not_allowed}
      - {deny: POST https://api.openai.com/v1/realtime/client_secrets, headers: *token, reason: path_not_allowed}
      - &refused
        deny: POST https://api.openai.com/v1/responses
        headers: *token
        body: &server '{"tools": [{"type": "mcp", "server_url": "https://a.example"}]}'
        reason: condition_not_met
      - {<<: *refused, body: '{"input": [{"content": [{"image_url": "https://a.example/x"}]}]}'}
      - {<<: *refused, body: '{"input": [{"content": [{"file_url": "https://a.example/x"}]}]}'}
      - {<<: *refused, body: '{"web_search_options": {}}'}
      - {<<: *refused, body: '{"model": "gpt-4o-search-preview"}'}
  - credentials: *ours
    allow: {service: openai, actions: [fetch, realtime], credential: key}
    tests:
      - {allow: POST https://api.openai.com/v1/responses, headers: *token, body: *server, action: fetch}
      - allow: WEBSOCKET https://api.openai.com/v1/realtime
        headers: {Sec-WebSocket-Protocol: "realtime, openai-insecure-api-key.{token:key}"}
        credential: key
      - deny: WEBSOCKET https://api.openai.com/v1/realtime
        headers: {<<: *token, Sec-WebSocket-Protocol: "realtime, openai-insecure-api-key.sk-other"}
        reason: foreign_credential
