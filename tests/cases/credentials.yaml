# The credentials table, row by row. Base64 is explained beside each use.
version: 1
credentials:
  api: {secret: "store://api", in: ["header:Authorization", "query:key"]}
  git: {secret: "store://git", user: x-access-token}
  auto: {secret: "env://AUTO", inject: "X-Auto-Key: {secret}"}
allow:
  - {host: api.example.com, paths: "/a/**", credential: api}
  - {host: api.example.com, paths: "/git/**", credential: git}
  - {host: api.example.com, paths: "/both/**", credential: api}
  - {host: api.example.com, paths: "/both/**"}
  - {host: api.example.com, paths: "/small/**", credential: api, max_body: 4}
  - {host: auto.example.com, credential: auto}
  - {host: strip.example.com, credential: api, foreign_credentials: strip}
  - {host: strip-auto.example.com, credential: auto, foreign_credentials: strip}
  - {host: pass.example.com, foreign_credentials: pass}
  - {host: docs.example.com}
tests:
  - {allow: "GET https://api.example.com/a", headers: {authorization: "{token:api}"}, credential: api}
  - {allow: "GET https://api.example.com/a", headers: {Authorization: "token  {token:api}"}, credential: api}
  - {allow: "GET https://api.example.com/a?x=1&key={token:api}", credential: api}
  - {deny: "GET https://api.example.com/a?KEY={token:api}", reason: token_misuse}
  - {deny: "GET https://api.example.com/a?x=1;key={token:api}", reason: token_misuse}
  - {deny: "GET https://api.example.com/a?api_key={token:api}", reason: token_misuse}
  - {deny: "GET https://api.example.com/a", headers: {X-Api-Key: "{token:api}"}, reason: token_misuse, credential: api}
  - {deny: "GET https://api.example.com/a", headers: {Authorization: "Bearer {token:git}"}, reason: token_misuse}
  - {deny: "GET https://api.example.com/git?key={token:api}", headers: {Authorization: "{token:git}"}, reason: token_misuse}
  - {deny: "GET https://api.example.com/a", headers: {Authorization: ""}, reason: missing_token, credential: api}
  - {deny: "GET https://api.example.com/a?key=", reason: missing_token}
  - {deny: "GET https://api.example.com/a", headers: {Authorization: ["{token:api}", other]}, reason: foreign_credential}
  - {deny: "GET https://api.example.com/a", headers: {Authorization: "Bearer {token:api}, x"}, reason: foreign_credential}
  - deny: GET https://api.example.com/a
    headers: {Authorization: "someone-elses-long-key {token:api}"}
    reason: foreign_credential
  - {allow: "GET https://api.example.com/both", headers: {Authorization: "{token:api}"}, credential: api}
  - {allow: "GET https://api.example.com/both", headers: {Authorization: "{token:git}"}, credential: ""}
  - {allow: "GET https://api.example.com/both", credential: ""}
  - {allow: "PUT https://api.example.com/small?key={token:api}", body: "1234"}
  - {deny: "PUT https://api.example.com/small?key={token:api}", body: "12345", reason: too_large}

  # me:{token:api}
  - {allow: "GET https://api.example.com/a", headers: {Authorization: "Basic bWU6e3Rva2VuOmFwaX0="}, credential: api}
  # {token:api}:
  - {allow: "GET https://api.example.com/a", headers: {Authorization: "basic e3Rva2VuOmFwaX06"}, credential: api}
  # 12345678901234567:{token:api}
  - deny: GET https://api.example.com/a
    headers: {Authorization: "Basic MTIzNDU2Nzg5MDEyMzQ1Njc6e3Rva2VuOmFwaX0="}
    reason: foreign_credential
  # 12345678901234567:{token:git}
  - allow: GET https://api.example.com/git
    headers: {Authorization: "Basic MTIzNDU2Nzg5MDEyMzQ1Njc6e3Rva2VuOmdpdH0="}
    credential: git

  - {allow: "GET https://auto.example.com/", credential: auto}
  - {deny: "GET https://auto.example.com/", headers: {X-Auto-Key: other}, reason: foreign_credential}
  - {deny: "GET https://strip.example.com/", headers: {Authorization: other}, reason: missing_token}
  - {allow: "GET https://strip.example.com/?key={token:api}", headers: {Api-Key: other}, credential: api}
  - {allow: "GET https://strip-auto.example.com/", headers: {X-Auto-Key: other}, credential: auto}
  - {allow: "GET https://pass.example.com/?access_token=other"}
  - {deny: "GET https://pass.example.com/", headers: {Authorization: "{token:api}"}, reason: token_misuse}

  - {allow: "GET https://docs.example.com/?key=a-search-word", headers: {X-Note: "{token:api}"}}
  - {deny: "GET https://docs.example.com/", headers: {X_API_KEY: other}, reason: foreign_credential}
  - {deny: "GET https://docs.example.com/?access%5Ftoken=other", reason: foreign_credential}
  - {deny: "GET https://docs.example.com/?access_token[]=other", reason: foreign_credential}
  - {deny: "GET https://docs.example.com/?a=1;private_token=other", reason: foreign_credential}
  - {allow: "GET https://docs.example.com/?X-Amz-Signature=00"}
  - {deny: "GET https://docs.example.com/?sig=00&_method=PUT", reason: foreign_credential}
  - {allow: "GET https://docs.example.com/", headers: {Connection: Job-Token, Job-Token: other}}
