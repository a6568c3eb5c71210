# Streams, addresses and ranges. Judged offline: no test here opens a socket.
version: 1
allow:
  - host: api.example.com
  - host: "tls://*.pinned.example.com"
  - host: tcp://192.0.2.0/24:22
  - host: "[2001:db8::1]:8443"
  - host: tcp://[2001:db8:1::]/48:22
  - {host: corp.example.com, paths: "/wiki/**", networks: 10.1.0.0/16}
  - {host: corp.example.com, paths: "/git/**", networks: 10.2.0.0/16}
  - {host: "{account}.github.io", accounts: Acme}
  - {host: "s3.*.amazonaws.com", any_tenant: true}
deny:
  - host: 192.0.2.66
  - host: 93.184.216.0/28
  - {host: "93.184.217.0/24:443", methods: POST}
  - host: "**:23"
tests:
  - allow: CONNECT tls://a.pinned.example.com
  - {allow: "GET https://a.pinned.example.com/"}  # It is passed through unread.
  - {deny: "GET http://a.pinned.example.com:443/", reason: host_not_allowed}
  - {deny: "CONNECT tls://a.pinned.example.com", address: 10.0.0.1, reason: address_not_allowed}
  - allow: CONNECT tcp://192.0.2.7:22
  - allow: CONNECT tcp://[::ffff:192.0.2.7]:22
  - {deny: "CONNECT tcp://192.0.3.7:22", reason: host_not_allowed}
  - {deny: "CONNECT tcp://192.0.2.66:22", reason: denied_by_rule}
  - {deny: "CONNECT tcp://192.0.2.7:23", reason: denied_by_rule}
  - {deny: "CONNECT tcp://192.0.2:22", reason: malformed_request}
  - allow: GET https://[2001:DB8:0::1]:8443/
  - allow: CONNECT tcp://[2001:db8:1::5]:22
  - {allow: "GET https://api.example.com/", address: [93.184.216.34, "2606:2800::1"]}
  - {deny: "GET https://api.example.com/", address: [93.184.216.34, 169.254.169.254], reason: address_not_allowed}
  - {deny: "GET https://api.example.com/", address: 192.0.2.7, reason: address_not_allowed}
  - {deny: "GET https://api.example.com/", address: 93.184.216.3, reason: denied_by_rule}
  - {deny: "GET https://api.example.com/", address: "64:ff9b::93.184.216.3", reason: denied_by_rule}
  - {allow: "GET https://api.example.com/", address: 93.184.217.3}
  - {deny: "POST https://api.example.com/", address: 93.184.217.3, reason: denied_by_rule}
  - {deny: "CONNECT tls://a.pinned.example.com", address: 93.184.217.3, reason: denied_by_rule}
  - {allow: "GET https://corp.example.com/wiki", address: 10.1.0.1}
  - {deny: "GET https://corp.example.com/wiki", address: 10.2.0.1, reason: address_not_allowed}
  - {allow: "GET https://acme.github.io/", account: acme}
  - {deny: "GET https://other.github.io/", reason: account_not_allowed}
  - allow: GET https://s3.eu-west-1.amazonaws.com/
  - {deny: "GET https://ec2.eu-west-1.amazonaws.com/", reason: host_not_allowed}
