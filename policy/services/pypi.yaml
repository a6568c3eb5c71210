version: 1
summary: the Python Package Index, or with `host` a mirror of it
gets_out: >-
  Download counts are public, so the choice of packages can signal a little to their owner. A caching mirror passes the
  names that it lacks to its upstream. Any package can be installed, a hostile one too.
hosts:
  index: {names: pypi.org, self_hosted: /}
  files: {names: files.pythonhosted.org, self_hosted: /, anonymous: true}
default: read
actions:
  read:
    summary: find and download packages
    routes:
      - {methods: GET, paths: [/simple/**, /pypi/*/json, /pypi/*/*/json], only_query: [format]}
      - {hosts: files, methods: GET, paths: /packages/**, only_query: []}
tests:
  - allow: {service: pypi}
    tests:
      - {allow: GET https://pypi.org/simple/requests/, action: read}
      - {allow: HEAD https://files.pythonhosted.org/packages/ab/cd/ef/requests-2.32.0-py3-none-any.whl.metadata}
      - {deny: POST https://upload.pypi.org/legacy/, reason: host_not_allowed}
      - {deny: POST https://pypi.org/_/oidc/mint-token, reason: path_not_allowed}
      - {deny: PUT https://pypi.org/simple/requests/, reason: method_not_allowed}
      - {deny: GET https://pypi.org/simple/requests/, headers: {Authorization: Bearer other}, reason: foreign_credential}
  - allow: {service: pypi, host: mirror.corp.example/repository/pypi}
    tests:
      - {allow: GET https://mirror.corp.example/repository/pypi/packages/a/1/a-1.tar.gz}
      - {deny: GET https://mirror.corp.example/repository/other/simple/a/, reason: path_not_allowed}
      - {deny: GET https://pypi.org/simple/a/, reason: host_not_allowed}
