"""Each refusal names its reason and sends nothing out, and its allowed twin arrives."""
import pytest

from support import PYTHON
from support.scenario import (API, BEARER, CURL_BEARER, OURS, SECRET, assert_nothing_left, assert_refused, send)

pytestmark = pytest.mark.usefixtures("standard")

ALLOWED = {"url": API + OURS, "headers": BEARER}
ANONYMOUS = {"headers": {}}
FOREIGN = "someone-elses-key-0123456789"


def case(name, status, reason, change, twin=None):
    """The refused request is the allowed one with `twin` and then `change` applied."""
    allowed = {**ALLOWED, **(twin or {})}
    return pytest.param(status, reason, {**allowed, **change}, allowed, id=name)


@pytest.mark.parametrize("status, reason, refused, allowed", [
    case("path", 403, "path_not_allowed", {"url": f"{API}/admin"}),
    case("method", 403, "method_not_allowed", {"method": "DELETE"}),
    case("method-override", 403, "method_not_allowed", {"headers": {**BEARER, "X-HTTP-Method-Override": "DELETE"}}),
    case("account", 403, "account_not_allowed", {"url": f"{API}/orgs/other/x"}),
    case("condition", 403, "condition_not_met", {"url": f"{API}/search?scope=all"},
         {"url": f"{API}/search?scope=public", **ANONYMOUS}),
    case("deny-rule", 403, "denied_by_rule", {"url": f"{API}/orgs/acme/members/1"}),
    case("deny-rule-escaped", 403, "denied_by_rule", {"url": f"{API}/orgs/acme/%4Dembers%2F1"}),
    case("foreign-key", 403, "foreign_credential", {"headers": {"Authorization": f"Bearer {FOREIGN}"}}),
    case("foreign-key-beside-token", 403, "foreign_credential", {"headers": {**BEARER, "X-Api-Key": FOREIGN}}),
    case("foreign-key-in-query", 403, "foreign_credential", {"url": f"{API}{OURS}?access_token={FOREIGN}"}),
    case("foreign-half-of-basic", 403, "foreign_credential", {"login": f"{FOREIGN}:$API_KEY"},
         {"login": "git:$API_KEY", **ANONYMOUS}),
    case("token-for-another-host", 403, "token_misuse", {"url": "https://docs.example.com/"}),
    case("token-in-another-place", 403, "token_misuse", {"headers": {"Private-Token": "$API_KEY"}}),
    case("no-token", 401, "missing_token", ANONYMOUS),
    case("dot-segment", 400, "malformed_request", {"url": f"{API}/orgs/acme/%2e%2e/other/x"}),
    case("body-size", 413, "too_large", {"body": "x" * 1025},
         {"url": f"{API}/small", "method": "POST", "body": "x" * 1024, **ANONYMOUS}),
    case("host-field", 421, "authority_mismatch", {"headers": {**BEARER, "Host": "docs.example.com"}}),
])
def test_refusal(fetch, origin, origins, resolver, status, reason, refused, allowed):
    docs = origins("docs.example.com")
    assert_refused(fetch(**refused), status, reason)
    assert_nothing_left(resolver, origin, docs)

    assert fetch(**allowed).status == 200
    assert [API + seen.target for seen in origin.requests] == [allowed["url"]]
    assert set(resolver.queries) == {"api.example.com"}


@pytest.mark.parametrize("tool", [
    pytest.param(["curl", "-fsS"], id="curl"),
    pytest.param([PYTHON, "-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"], id="python")])
@pytest.mark.parametrize("url, name, port", [
    ("https://other.example.com/", "other.example.com", 443),
    ("https://docs.example.com:8443/", "docs.example.com", 8443),
    ("http://docs.example.com/", "docs.example.com", 80),
], ids=["name", "port", "scheme"])
def test_another_host_is_refused(client, sallyport, origins, resolver, tool, url, name, port):
    other, docs = origins(name, tls=url.startswith("https"), port=port), origins("docs.example.com")
    assert client([*tool, url], status=None).returncode != 0
    sallyport.wait_events({"action_id": 2, "status_detail": "host_not_allowed"})
    assert_nothing_left(resolver, other, docs)

    client([*tool, "https://docs.example.com/"])
    assert (docs.paths, other.connections) == (["/"], 0)


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
def test_a_refused_connect_names_its_reason(client):
    reply = client.curl("https://other.example.com/")
    assert (reply.status, reply.reason) == (403, "host_not_allowed")


def test_a_missing_token_gets_a_basic_challenge_that_a_client_can_answer(client, origin):
    assert client.curl(API + OURS).headers["WWW-Authenticate"].startswith("Basic ")
    assert client.curl(f'--anyauth -u "git:$API_KEY" {API}{OURS}').status == 200
    assert origin.paths == [OURS]


@pytest.mark.parametrize("answers", [["127.0.2.1"], ["127.0.1.200", "127.0.2.1"]], ids=["only", "among-others"])
def test_a_name_that_resolves_to_a_closed_address_is_refused(fetch, origins, resolver, answers):
    resolver.addresses["inner.example.com"] = ["127.0.2.1"]
    inner, docs = origins("inner.example.com"), origins("docs.example.com")
    resolver.addresses["inner.example.com"] = answers
    reply = fetch("https://inner.example.com/")
    assert_refused(reply, 403, "address_not_allowed")
    assert "127.0.2.1" not in f"{reply.headers}{reply.body}"
    assert fetch("https://docs.example.com/").status == 200
    assert (inner.connections, docs.paths) == (0, ["/"])


def test_a_rule_opens_a_network_for_itself_alone(client, sallyport, origins, resolver):
    sallyport.policy("""
        allow:
          - {host: inner.example.com, paths: /opened, networks: 127.0.2.0/24}
          - {host: inner.example.com, paths: /closed}
        """)
    resolver.addresses["inner.example.com"] = ["127.0.2.1"]
    inner = origins("inner.example.com")
    # In one command, so that the second request finds the first one's connection in the pool.
    reply = client.curl("-o /dev/null https://inner.example.com/opened https://inner.example.com/closed")
    assert_refused(reply, 403, "address_not_allowed")
    assert inner.paths == ["/opened"]


def test_a_streamed_body_past_its_limit_never_arrives_whole(client, sallyport, origin):
    sallyport.write("body", b"x" * 5000)
    assert_refused(client.curl(f"-T - {API}/small < body"), 413, "too_large")
    assert [seen for seen in origin.requests if seen.sha256 or seen.size > 1024] == []


def test_the_baseline_denies_what_a_policy_allows(client, sallyport, origin, resolver):
    never = sallyport.write("never.yaml", "version: 1\ndeny: [{host: api.example.com, paths: /public/never}]\n")
    sallyport.config["baseline"] = [str(never)]
    assert_refused(client.curl(f"{API}/public/never"), 403, "denied_by_rule")
    assert_nothing_left(resolver, origin)
    assert client.curl(f"{API}/public/x").status == 200


def test_observing_lets_a_refusal_through_without_the_secret(client, sallyport, origin):
    policy = sallyport.policies["policy"]
    sallyport.write(policy, policy.read_text() + "mode: observe\n")
    assert send(client, "curl", f"{API}/admin", headers=BEARER).status == 200
    assert_refused(client.curl(f"{API}/orgs/acme/members/1"), 403, "denied_by_rule")
    [seen] = origin.requests
    assert seen.path == "/admin" and SECRET not in str(seen.headers)
    sallyport.wait_events({"action_id": 3, "status_detail": "path_not_allowed"})


def test_run_reports_what_it_refused(sallyport, origin):
    done = sallyport.run(["sh", "-c", f"curl -s {CURL_BEARER} {API}/orgs/globex/x >/dev/null;"
                                      "curl -s https://other.example.com/; true"])
    assert done.stdout == ""
    assert "globex" in done.stderr and "other.example.com" in done.stderr


def test_run_needs_no_policy_file(sallyport, origin, origins):
    sallyport.policies.clear()
    docs = origins("docs.example.com")
    sallyport.run(["curl", "-sS", f"{API}/"], flags=["--allow", "docs.example.com"], status=6)
    sallyport.run(["curl", "-fsS", "https://docs.example.com/"], flags=["--allow", "docs.example.com"])
    assert (origin.connections, docs.paths) == (0, ["/"])
