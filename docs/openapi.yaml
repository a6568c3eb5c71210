openapi: 3.0.3
info:
  title: Sallyport control API
  version: "1"
  description: >-
    Manages the sessions and policies of a running `sallyport serve`, on `admin.sock` in its state folder or over TLS on
    `listen.admin`. A caller over TLS shows a bearer token, or a client certificate issued under `admin.client_ca`; whoever
    can open the socket needs neither. Replies may gain members; a request with an unknown member is refused.
servers:
  - url: https://{gateway}
    variables:
      gateway: {default: "127.0.0.1:9465", description: "The address in `listen.admin`"}
security:
  - token: []
  - {}  # The socket, or a client certificate.

paths:
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List the live sessions, oldest first; with `limit` or `after`, by id
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
        - {name: policy, in: query, schema: {type: string}}
        - {name: label, in: query, schema: {type: array, items: {type: string}}, description: "KEY=VALUE; all must match"}
        - {name: source, in: query, schema: {type: string}, description: "An address that it has on this gateway"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}}
        - {name: after, in: query, schema: {type: string}, description: "The last id of the page before"}
      responses:
        "200":
          description: The sessions, without their tokens
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Session"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSession
      summary: Make a session
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SessionRequest"}
      responses:
        "201":
          description: The session and, this once, what its sandbox needs
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NewSession"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    get:
      operationId: getSession
      summary: Describe a session
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSession"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: revokeSession
      summary: End a session and its open streams
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSession"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions/{id}/renew:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: renewSession
      summary: Set how long a session lasts from now
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                ttl: {type: string, default: 1h, description: "At least 1s"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSession"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sessions/{id}/attach:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: attachSource
      summary: Give a session a source address on this gateway, which then alone serves it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [source]
              properties:
                source: {type: string, description: "An IP address"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSession"}
        "409": {$ref: "#/components/responses/Conflict"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces:
    get:
      operationId: listNamespaces
      summary: List the network namespaces that sessions hold on this gateway
      responses:
        "200":
          description: The namespaces
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Namespace"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}

  /v1/namespaces/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}, description: "Its kernel cookie, in decimal"}
    get:
      operationId: getNamespace
      summary: Describe a namespace that a session holds
      responses:
        "200": {$ref: "#/components/responses/Namespace"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/SocketOnly"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: attachNamespace
      summary: Serve a namespace's listeners for a session
      description: "`session attach` calls this, and passes the listening sockets with the request as SCM_RIGHTS"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [session, path, inode]
              properties:
                session: {type: string}
                path: {type: string, description: "Absolute"}
                inode: {type: integer}
      responses:
        "200": {$ref: "#/components/responses/Namespace"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/SocketOnly"}
        "404": {$ref: "#/components/responses/NoSession"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}

  /v1/policies:
    get:
      operationId: listPolicies
      summary: List the policies in use
      responses:
        "200":
          description: The policies, by name
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Policy"}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        default: {$ref: "#/components/responses/Error"}

  /v1/reload:
    post:
      operationId: reload
      summary: Have this gateway read its policies and this API's credentials again, all or nothing
      responses:
        "200":
          description: Every live session is under the new policies
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Reloaded"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "422":
          description: Something that it read cannot be used, and nothing has changed
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "One of `admin.tokens`"}

  parameters:
    SessionId: {name: id, in: path, required: true, schema: {type: string}}

  responses:
    Session:
      description: The session
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Session"}
    Namespace:
      description: The namespace
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Namespace"}
    SocketOnly:
      description: The route is served only on `admin.sock`
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Conflict:
      description: Another session or gateway holds it
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    BadRequest:
      description: The request is wrong, and nothing has changed
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unauthorized:
      description: No valid credential was shown. The connection is closed
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    NoSession:
      description: No live session has this id
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unavailable:
      description: The gateway cannot do this now; another gateway, or a later call, may
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Error:
      description: Any other failure. After a 504 the call may yet take effect
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    Error:
      type: object
      required: [message]
      properties:
        message: {type: string}

    Text: {type: string, maxLength: 1024, description: "One line, of at most 1,024 bytes"}

    SessionRequest:
      type: object
      required: [policy]
      additionalProperties: false
      properties:
        policy: {type: string, maxLength: 1024, description: "The name of a policy that the gateway has loaded"}
        ttl: {type: string, default: 1h, example: 90m, description: "How long it lasts; at least 1s"}
        tenant: {type: string, maxLength: 1024, description: "`${tenant}` in the policy, and a field of its events"}
        params:
          type: object
          description: Values for the policy's parameters
          maxProperties: 64
          additionalProperties: {$ref: "#/components/schemas/Text"}
        labels:
          type: object
          description: Put on its events
          maxProperties: 64
          additionalProperties: {$ref: "#/components/schemas/Text"}
        source: {type: string, description: "An IP address whose connections belong to it without a login"}

    Session:
      type: object
      required: [id, policy, policy_hash, tenant, params, labels, source, node, credentials, created_at, expires_at]
      properties:
        id: {type: string}
        policy: {type: string}
        policy_hash: {type: string, description: "Empty while this gateway lacks the policy"}
        tenant: {type: string}
        params: {type: object, additionalProperties: {type: string}, description: "With the policy's defaults"}
        labels: {type: object, additionalProperties: {type: string}}
        source: {type: string, nullable: true}
        node: {type: string, nullable: true, description: "In a fleet, the only gateway that serves it"}
        credentials: {type: array, items: {type: string}, description: "Their names"}
        created_at: {type: string, format: date-time}
        expires_at: {type: string, nullable: true, format: date-time}

    NewSession:
      allOf:
        - $ref: "#/components/schemas/Session"
        - type: object
          required: [proxy_url, ca_file, ca_pem, tokens, env]
          properties:
            proxy_url: {type: string, description: "The explicit proxy, with the session's login"}
            ca_file: {type: string, description: "A path on the gateway's host"}
            ca_pem: {type: string, description: "The CA that the sandbox must trust"}
            tokens: {type: object, additionalProperties: {type: string}, description: "By credential"}
            env: {type: object, additionalProperties: {type: string}, description: "The sandbox's variables"}

    Namespace:
      type: object
      required: [cookie, session, path, attached, watched]
      properties:
        cookie: {type: string}
        session: {type: string}
        path: {type: string, description: "As the command that attached it saw it"}
        attached: {type: boolean, description: "False from a restart until `session reattach`"}
        watched: {type: boolean, description: "The gateway will notice when it is gone"}

    Policy:
      type: object
      required: [name, hash, observes]
      properties:
        name: {type: string}
        hash: {type: string, description: "As in `policy_hash`, and in audit events"}
        observes: {type: boolean, description: "It lets through what its allow rules would refuse"}

    Reloaded:
      type: object
      required: [policies, restart_needed]
      properties:
        policies: {type: array, items: {$ref: "#/components/schemas/Policy"}}
        restart_needed: {type: boolean, description: "The configuration file has changed, which only a restart takes up"}
