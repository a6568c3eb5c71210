"""The client holds a token, and the origin gets the secret: in its declared place and nowhere else."""
import pytest

from support.scenario import API, BEARER, CURL_BEARER, OURS, SECRET, assert_refused, basic, send

pytestmark = pytest.mark.usefixtures("standard")


@pytest.mark.parametrize("sent, name, arrives", [
    pytest.param({"headers": BEARER}, "Authorization", f"Bearer {SECRET}", id="bearer"),
    pytest.param({"headers": {"X-Api-Key": "$API_KEY"}}, "X-Api-Key", SECRET, id="alone"),
    pytest.param({"login": "git:$API_KEY"}, "Authorization", basic(f"git:{SECRET}"), id="basic-password"),
    pytest.param({"login": "$API_KEY:"}, "Authorization", basic(f"{SECRET}:"), id="basic-user"),
])
def test_a_token_in_a_header_is_swapped(fetch, origin, sent, name, arrives):
    reply = fetch(API + OURS, **sent)
    assert (reply.status, reply.body) == (200, "ok")
    [seen] = origin.requests
    assert (seen.target, seen.headers.get_all(name)) == (OURS, [arrives])
    assert "Proxy-Authorization" not in seen.headers


@pytest.mark.parametrize("secret", [SECRET, "a&b=c #+/%41"], ids=["plain", "needs-escapes"])
def test_a_token_in_the_query_is_swapped(fetch, sallyport, origin, secret):
    sallyport.set_secret("api", secret)
    assert fetch(f"{API}{OURS}?a=1&key=$API_KEY&z=%2F").status == 200
    [seen] = origin.requests
    assert seen.query == {"a": ["1"], "key": [secret], "z": ["/"]}
    assert seen.target.startswith(f"{OURS}?a=1&key=") and seen.target.endswith("&z=%2F")


def test_a_secret_is_injected_only_under_its_rule(fetch, sallyport, origin):
    sallyport.policy("""
        credentials:
          api: {secret: "store://api", inject: "Authorization: Bearer {secret}"}
        allow:
          - {host: api.example.com, paths: /private, credential: api}
          - {host: api.example.com, paths: /public}
        """)
    assert [fetch(API + path).status for path in ("/private", "/public")] == [200, 200]
    assert [seen.headers["Authorization"] for seen in origin.requests] == [f"Bearer {SECRET}", None]


def test_a_rule_without_a_credential_sends_neither_token_nor_secret(fetch, origin):
    assert fetch(f"{API}/public/x", headers=BEARER).status == 200
    assert "Authorization" not in origin.requests[0].headers


def test_a_token_elsewhere_is_forwarded_unchanged(client, origin):
    token = client.sh(f'curl -fsS -o /dev/null {CURL_BEARER} -H "X-Note: $API_KEY" -d "$API_KEY" {API}{OURS}'
                      ' && printf %s "$API_KEY"').stdout
    [seen] = origin.requests
    assert len(token) >= 20 and SECRET not in token
    assert (seen.headers["X-Note"], seen.body.decode()) == (token, token)


def test_the_environment_holds_no_secret(client):
    environment = client(["env"]).stdout
    assert "API_KEY=" in environment and SECRET not in environment


def test_a_parameter_chooses_the_account(client, origin):
    client.flags += ["--param", "org=globex"]
    assert_refused(send(client, "curl", API + OURS, headers=BEARER), 403, "account_not_allowed")
    assert send(client, "curl", f"{API}/orgs/globex/x", headers=BEARER).status == 200
    assert origin.paths == ["/orgs/globex/x"]


@pytest.mark.parametrize("mode, arrives", [("strip", None), ("pass", "Bearer their-own-key")])
def test_a_rule_may_strip_or_pass_a_foreign_credential(client, sallyport, origin, mode, arrives):
    sallyport.policy(f"allow: [{{host: api.example.com, foreign_credentials: {mode}}}]")
    assert client.curl(f'-H "Authorization: Bearer their-own-key" {API}/').status == 200
    assert origin.requests[0].headers["Authorization"] == arrives


def test_cookies_and_rerouting_fields_are_removed(client, origin):
    origin.route(OURS, lambda exchange: exchange.reply(headers={"Set-Cookie": "login=1", "X-Kept": "yes"}))
    removed = {"Cookie": "login=2", "X-Original-URL": "/admin", "X-Forwarded-Host": "other", "Forwarded": "host=other"}
    reply = send(client, "curl", API + OURS, headers={**BEARER, **removed, "X-Kept": "yes"})
    assert (reply.status, reply.headers["Set-Cookie"], reply.headers["X-Kept"]) == (200, None, "yes")
    seen = origin.requests[0].headers
    assert [name for name in removed if name in seen] == [] and seen["X-Kept"] == "yes"


def test_a_redirect_is_judged_by_itself(client, origin):
    origin.route(OURS, lambda exchange: exchange.reply(status=302, headers={"Location": "/orgs/other/x"}))
    assert_refused(client.curl(f"-L {CURL_BEARER} {API}{OURS}"), 403, "account_not_allowed")
    assert origin.paths == [OURS]


def test_a_secret_cannot_add_a_field(client, sallyport, origin):
    sallyport.policy("""
        credentials: {api: {secret: "env://REAL", env: API_KEY}}
        allow: [{host: api.example.com, credential: api}]
        """)
    sallyport.env["REAL"] = "first\r\nX-Added: second"
    assert_refused(client.curl(f"{CURL_BEARER} {API}{OURS}"), 503, "secret_unavailable")
    assert origin.requests == []
