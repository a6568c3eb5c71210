# A build that reads one repository and a package mirror, and stores its results under its own job's number.
#   sallyport run -p ci-job.yaml --param repo=acme/app --param job=1234 -- make
version: 1

params:
  repo: {pattern: "*/*", default: acme/app}
  job: {default: local}

credentials:
  github: {secret: "env://CI_GITHUB_TOKEN"}
  results: {secret: "env://CI_STORAGE_TOKEN"}

allow:
  - id: source
    service: github
    accounts: ["${repo}"]
    credential: github
  - id: mirror
    service: artifactory
    host: packages.corp.example
    accounts: [pypi-remote, npm-remote, maven-remote]
    networks: [10.20.0.0/16]
  - id: results
    service: azure-blob
    actions: [write]
    accounts: [acmebuilds]
    paths: ["/results/${job}/**"]
    credential: results

limits: {upload: 5GiB}

tests:
  - allow: GET https://packages.corp.example/artifactory/api/pypi/pypi-remote/simple/requests/
    address: 10.20.0.5
  - deny: PUT https://packages.corp.example/artifactory/pypi-remote/notes.txt
    reason: method_not_allowed
  - deny: POST https://github.com/acme/app.git/git-receive-pack
    headers: {Authorization: "Bearer {token:github}"}
    push: refs/heads/main
  - allow: PUT https://acmebuilds.blob.core.windows.net/results/1234/app.tar
    headers: &results {Authorization: "Bearer {token:results}"}
    params: {job: 1234}
  - deny: PUT https://acmebuilds.blob.core.windows.net/results/1233/app.tar
    headers: *results
    params: {job: 1234}
    reason: path_not_allowed
