version: 1
summary: a Debian or Ubuntu archive, named by `host`
gets_out: >-
  The mirror's operator sees the paths asked for, and over http:// so does the network. A caching mirror passes the paths
  that it lacks to its upstream.
hosts:
  archive: {self_hosted: /}
default: read
actions:
  read:
    summary: download indexes and packages
    routes:
      - methods: GET
        paths:
          - /**/{dists,pool}/**
          # A flat archive has neither folder.
          - /**/{InRelease,Release,Release.gpg,Packages,Packages.*,Sources,Sources.*,*.deb}
        only_query: []
tests:
  - allow: {service: apt, host: "http://apt.corp.example"}
    tests:
      - {allow: GET http://apt.corp.example/debian/dists/stable/InRelease}
      - {allow: GET http://apt.corp.example/debian/pool/main/g/gcc/g%2b%2b_12%7e1_amd64.deb}
      - {allow: GET http://apt.corp.example/flat/Packages.xz}
      - {deny: PUT http://apt.corp.example/debian/pool/main/a.deb, reason: method_not_allowed}
      - {deny: GET http://apt.corp.example/api/repos, reason: path_not_allowed}
