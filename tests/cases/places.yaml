# Tokens in the body, the path and a WebSocket subprotocol.
credentials:
  form: {secret: "store://form", in: "form:key"}
  json: {secret: "store://json", in: "json:/auth/key"}
  hook: {secret: "store://hook", in: path}
  socket: {secret: "store://socket", in: websocket-protocol}
allow:
  - {host: form.test, credential: form}
  - {host: json.test, credential: json}
  - {host: hook.test, paths: /hooks/**, credential: hook}
  - {host: hook.test, paths: /public/**}
  - {host: socket.test, credential: socket}
tests:
  - {allow: POST https://form.test/, body: "a=1&key={token:form}", credential: form}
  - {deny: POST https://form.test/, body: "a={token:form}", reason: missing_token}
  - {deny: POST https://form.test/, body: "key={token:form}&key=other", reason: foreign_credential}
  - {deny: POST https://form.test/, body: "key={token:form}&a=1;KEY[]=other", reason: foreign_credential}
  - {deny: POST https://form.test/, body: "key={token:json}", reason: token_misuse}
  - {allow: POST https://json.test/, body: '{"auth": {"key": "{token:json}"}}', credential: json}
  - {deny: POST https://json.test/, body: '{"auth": {"key": "other"}}', reason: foreign_credential}
  - {deny: POST https://json.test/, body: '{"auth": {"KEY": "{token:json}"}}', reason: token_misuse}
  - {deny: POST https://json.test/, body: '{"auth": {"key": "{token:json}", "key": "other"}}', reason: condition_not_met}
  - {deny: POST https://json.test/, body: '{"text": "{token:json}"}', reason: missing_token}
  - {allow: "POST https://hook.test/hooks/{token:hook}", credential: hook}
  - {deny: "POST https://hook.test/hooks/other", reason: missing_token}
  - {deny: "POST https://hook.test/hooks/{token:hook}/{token:hook}", reason: token_misuse}
  - {deny: "GET https://hook.test/public/{token:hook}", reason: token_misuse}
  - {allow: WEBSOCKET https://socket.test/, headers: {Sec-WebSocket-Protocol: "chat, key.{token:socket}"}, credential: socket}
  - {deny: WEBSOCKET https://socket.test/, headers: {Sec-WebSocket-Protocol: chat}, reason: missing_token}
  - {deny: WEBSOCKET https://socket.test/, headers: {Sec-WebSocket-Protocol: "{token:socket}, {token:socket}"}, reason: token_misuse}
