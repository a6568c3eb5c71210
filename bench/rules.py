"""The policy of 1,000 rules that the gateway runs under in every case."""
NAME = "api.example.com"
RAW_TARGET = "db.example.com:5432"
VISITED_DOMAIN = "sites.example.com"
RULES = 1000
HOSTS = [f"h{number:03}.example.com" for number in range(847)]


def policy(redact: bool = True) -> dict[str, object]:
    """The measured requests' rule shares its host with 100 other allow rules and 50 deny rules."""
    account = {"methods": ["GET", "PUT"], "accounts": ["acme"]}
    deny = [{"host": NAME, "paths": [f"/orgs/*/admin{number}/**"]} for number in range(50)]
    allow = [
        *({"host": host, "paths": ["/orgs/{account}/**"], **account} for host in HOSTS),
        *({"host": NAME, "paths": [f"/v{number}/{{account}}/**"], "credential": "api", **account}
          for number in range(100)),
        {"host": f"*.{VISITED_DOMAIN}"},
        {"host": f"tcp://{RAW_TARGET}"},
        {"host": NAME, "paths": ["/orgs/{account}/**"], "credential": "api", **account},
    ]
    assert len(allow) + len(deny) == RULES
    return {"version": 1, "credentials": {"api": {"secret": "store://api", "redact": redact}},
            "allow": allow, "deny": deny, "limits": {"hosts": 16384}}
