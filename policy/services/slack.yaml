version: 1
summary: Slack's Web API, in the workspace of the rule's credential
gets_out: >-
  With `post`, a message reaches every channel that the token can write to, shared ones too, and Slack fetches the links
  and images in it, which carries data to anyone. Webhooks and file uploads are in no action, since their addresses can
  be anyone's.
hosts:
  api: {names: [slack.com, www.slack.com], self_hosted: /}
credential: {env: SLACK_BOT_TOKEN, in: ["header:Authorization", "form:token"], prefix: xoxb-}
watch: ["query:token", "json:/token"]
default: read
actions:
  # Slack takes any method by GET or POST, so only its name tells a read from a write.
  read:
    summary: read channels, messages and users
    routes:
      - methods: [GET, POST]
        paths:
          - /api/{auth.test,team.info,reactions.get,chat.getPermalink}
          - /api/conversations.{list,info,history,replies,members}
          - /api/users.{list,info,conversations}
  post:
    summary: post, edit and react to messages
    routes:
      - {methods: [GET, POST], paths: ["/api/chat.{postMessage,postEphemeral,update}", "/api/reactions.{add,remove}"]}
tests:
  - credentials: &ours {slack: {secret: "store://slack"}}
    allow: {service: slack, credential: slack}
    tests:
      - {allow: GET https://slack.com/api/conversations.list, headers: &token {Authorization: "Bearer {token:slack}"}}
      - {deny: "GET https://slack.com/api/chat.postMessage?text=x", headers: *token, reason: path_not_allowed}
      - {deny: "GET https://slack.com/api/auth.test?token=other", headers: *token, reason: foreign_credential}
      - {deny: POST https://hooks.slack.com/services/T1/B1/x, reason: host_not_allowed}
  - credentials: *ours
    allow: {service: slack, actions: post, credential: slack}
    tests:
      - allow: POST https://slack.com/api/chat.postMessage
        headers: &form {Content-Type: application/x-www-form-urlencoded}
        body: text=hello&token={token:slack}
        credential: slack
      - &refused
        deny: POST https://slack.com/api/chat.postMessage
        headers: {<<: [*token, *form]}
        body: text=hello&tok%65n=xoxb-other
        reason: foreign_credential
      - {<<: *refused, headers: {<<: *token, Content-Type: application/json}, body: '{"token": "xoxb-other"}'}
      - <<: *refused
        headers: {<<: *token, Content-Type: multipart/form-data; boundary=b}
        body: "--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nxoxb-other\r\n--b--\r\n"
