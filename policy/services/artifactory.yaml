version: 1
summary: the repositories of an Artifactory or Nexus server, named by `host`
gets_out: >-
  A remote repository passes the paths that it lacks to its upstream. What a sandbox has fetched shows in the cache and
  its download counts, which can signal a little to another sandbox. An npm audit sends a body that is not read.
hosts:
  server: {self_hosted: /}
credential: {env: ARTIFACTORY_TOKEN, in: ["header:Authorization", "header:X-JFrog-Art-Api"]}
accounts: {are: REPOSITORY}
default: read
actions:
  read:
    summary: download from a repository
    routes:
      - methods: GET
        paths: "/artifactory/api/{npm,pypi,go,conda,cargo,gems,nuget,helm}/{account}/**"
        only_query: []
      - {methods: GET, paths: "/{artifactory,repository}/{account}/**", except: "/artifactory/{api,ui,webapp,list}/**", only_query: []}
      - methods: POST
        paths: "/{artifactory/api/npm,repository}/{account}/-/npm/v1/security/{advisories/bulk,audits/quick}"
tests:
  - allow: {service: artifactory, host: packages.corp.example, accounts: "*-remote"}
    tests:
      - {allow: GET https://packages.corp.example/artifactory/maven-remote/a/1/a-1.jar, account: maven-remote}
      - {allow: GET https://packages.corp.example/artifactory/api/npm/npm-remote/@a%2fb, account: npm-remote}
      - {allow: POST https://packages.corp.example/repository/npm-remote/-/npm/v1/security/advisories/bulk}
      - {deny: GET https://packages.corp.example/artifactory/notes/today.txt, reason: account_not_allowed}
      - {deny: PUT https://packages.corp.example/artifactory/npm-remote/hello/, reason: method_not_allowed}
      - {deny: MKCOL https://packages.corp.example/artifactory/npm-remote/hello, reason: method_not_allowed}
      - {deny: GET https://packages.corp.example/artifactory/api/security/apiKey, reason: path_not_allowed}
      - deny: GET https://packages.corp.example/artifactory/npm-remote/a
        headers: {X-JFrog-Art-Api: other}
        reason: foreign_credential
