version: 1
summary: Maven Central, or with `host` and a path another repository
gets_out: >-
  A publisher sees download counts, so the choice of artifacts can signal a little. A caching mirror passes the paths
  that it lacks to its upstream.
hosts:
  central: {names: [repo.maven.apache.org, repo1.maven.org]}
  mirror: {self_hosted: /}
default: read
actions:
  read:
    summary: download artifacts and their metadata
    routes:
      - {methods: GET, paths: /maven2/**, only_query: []}
      - {hosts: mirror, methods: GET, paths: /**, only_query: []}
tests:
  - allow: [{service: maven}, {service: maven, host: mirror.corp.example/repository/central}]
    tests:
      - {allow: GET https://repo.maven.apache.org/maven2/junit/junit/4.13/junit-4.13.jar}
      - {allow: HEAD https://mirror.corp.example/repository/central/junit/junit/maven-metadata.xml}
      - {deny: PUT https://mirror.corp.example/repository/central/a/1/a-1.jar, reason: method_not_allowed}
      - {deny: GET https://mirror.corp.example/service/rest/v1/search, reason: path_not_allowed}
      - {deny: POST https://central.sonatype.com/api/v1/publisher/upload, reason: host_not_allowed}
