version: 1
summary: Google's Gemini API (not Vertex AI)
gets_out: >-
  Whatever is in a prompt reaches Google, under your account. With `fetch`, the provider visits any address that a
  request names, and so it does with `live`, whose messages are not read. With `files`, the address of an upload that
  someone else began takes data without a key. Tools that fetch are known by name, so a new one passes as `inference`.
hosts:
  api: {names: generativelanguage.googleapis.com, self_hosted: /}
credential: {env: [GEMINI_API_KEY], in: ["header:X-Goog-Api-Key", "query:key", "header:Authorization"], prefix: AIza}
watch: ["query:$key", "query:oauth_token", "query:bearer_token", "query:$httpHeaders"]
held_body: 64MiB
default: inference
actions:
  inference:
    summary: generation, token counts, embeddings and the list of models
    routes:
      - {methods: GET, paths: [/v1*/models, /v1*/models/*]}
      - methods: POST
        paths: &prompts
          - /v1*/models/*:generateContent
          - /v1*/models/*:streamGenerateContent
          - /v1*/models/*:countTokens
          - /v1*/models/*:embedContent
          - /v1*/models/*:batchEmbedContents
        # Google reads a request's fields from the query too.
        only_query: &plain [key, alt, $alt]
        without: &outside
          json:/**/{urlContext,url_context,mcpServers,mcp_servers}: "**"
          json:/**/{googleSearch,google_search,googleSearchRetrieval,google_search_retrieval}: "**"
          json:/**/{fileUri,file_uri}: {not: "https://generativelanguage.googleapis.com/**"}
  fetch:
    summary: requests that have the provider search the web, fetch a URL or call an MCP server
    routes:
      - {methods: POST, paths: *prompts, only_query: *plain, with: *outside}
  live:
    summary: the Live WebSocket
    routes:
      - {methods: WEBSOCKET, paths: /ws/*}
  files:
    summary: upload, read and delete files
    routes:
      - {methods: [GET, POST, DELETE], paths: [/v1*/files/**, /upload/v1*/files]}
  admin:
    summary: tuned models and cached contents
    routes:
      - {methods: [GET, POST, PATCH, DELETE], paths: [/v1*/tunedModels/**, /v1*/cachedContents/**], without: *outside}
tests:
  - credentials: &ours {key: {secret: "store://key"}}
    allow: {service: gemini, credential: key}
    tests:
      - allow: POST https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse
        headers: &token {X-Goog-Api-Key: "{token:key}"}
        body: '{"contents": [{"parts": [{"text": "hello"}]}]}'
      - {allow: "GET https://generativelanguage.googleapis.com/v1beta/models?key={token:key}", credential: key}
      - {deny: "GET https://generativelanguage.googleapis.com/v1/models?%24key=other", headers: *token, reason: foreign_credential}
      - {deny: "GET https://generativelanguage.googleapis.com/v1/models?$httpMethod=POST", headers: *token}
      - {deny: POST https://generativelanguage.googleapis.com/upload/v1beta/files, headers: *token, reason: path_not_allowed}
      - {deny: "POST https://generativelanguage.googleapis.com/v1/models/m:generateContent?tools.x=1", headers: *token}
      - &refused
        deny: POST https://generativelanguage.googleapis.com/v1beta/models/m:generateContent
        headers: *token
        body: &context '{"tools": [{"urlContext": {}}]}'
        reason: condition_not_met
      - {<<: *refused, body: '{"tools": {"google_search": {}}}'}
      - {<<: *refused, body: '{"contents": [{"parts": [{"file_data": {"file_uri": "https://a.example/x"}}]}]}'}
  - credentials: *ours
    allow: {service: gemini, actions: [fetch, files], credential: key}
    tests:
      - {allow: "POST https://generativelanguage.googleapis.com/v1/models/m:generateContent", headers: *token, body: *context}
      - {allow: POST https://generativelanguage.googleapis.com/upload/v1beta/files, headers: *token, action: files}
