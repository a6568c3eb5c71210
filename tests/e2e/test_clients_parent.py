"""A real Squid, which wants a login, as the gateway's parent proxy."""
import pytest

from support import PATIENCE
from support.daemons import Squid, daemons_fixture  # noqa: F401
from support.programs import logins, policy_with_token
from support.scenario import API, CURL_BEARER, SECRET, assert_refused

PASSWORD = "p@ss:w/rd 100%"
PLAIN = "http://plain.example.com"
RULES = """
allow:
  - {host: api.example.com, paths: /allowed, credential: api}
  - {host: ["http://plain.example.com", "**.corp.example.com", notcorp.example.com, "docs.example.com:8443"]}
  - {host: "tls://pinned.example.com"}
"""


@pytest.fixture
def squid(sallyport, daemons, address_of):
    policy_with_token(sallyport, RULES)
    sallyport.set_secret("parent", PASSWORD)
    sallyport.config["upstream"].update(
        proxy="http://parent.example.com:3128", proxy_user="gate", proxy_password="store://parent")
    return Squid(daemons, address_of("parent.example.com"), "gate", PASSWORD)


def squid_saw(client, squid, count):
    """Ends the gateway first, since Squid lists a tunnel only when it has closed."""
    if client.gateway:
        client.gateway.stop()
    return sorted(squid.requests(count))


@pytest.mark.parametrize("by_name", [False, True], ids=["by-address", "by-name"])
def test_everything_allowed_goes_through_squid(client, sallyport, squid, origin, origins, authority, by_name):
    sallyport.config["upstream"]["proxy_by_name"] = by_name
    plain, pinned = origins("plain.example.com", tls=False), origins("pinned.example.com")
    assert_refused(client.curl(f"{CURL_BEARER} {API}/refused"), 403, "path_not_allowed")
    assert client.curl(f"{CURL_BEARER} {API}/allowed").body == "ok"
    assert client.curl(f"-d hello {PLAIN}/form").body == "ok"
    sallyport.write("root.pem", authority.file.read_text())
    assert client.curl("--cacert root.pem https://pinned.example.com/").body == "ok"

    tunnels = ["api.example.com", "pinned.example.com"] if by_name else [origin.address, pinned.address]
    assert squid_saw(client, squid, 3) == [*(f"gate CONNECT {to}:443 200" for to in tunnels),
                                           f"gate POST {PLAIN}/form 200"]
    assert origin.paths == ["/allowed"] and logins(origin) == {f"Bearer {SECRET}"}
    assert plain.requests[0].body == b"hello" and "squid" in plain.requests[0].headers["Via"]
    for server in (origin, plain, pinned):
        assert server.connections == 1 and server.requests[0].headers["Proxy-Authorization"] is None


def test_exceptions_are_dialled_directly(client, sallyport, squid, origin, origins):
    below, alike = origins("git.corp.example.com"), origins("notcorp.example.com")
    sallyport.config["upstream"]["no_proxy"] = ["corp.example.com", f"{origin.address}/32"]
    for arguments in ("https://git.corp.example.com/", f"{CURL_BEARER} {API}/allowed", "https://notcorp.example.com/"):
        assert client.curl(arguments).body == "ok"
    assert squid_saw(client, squid, 1) == [f"gate CONNECT {alike.address}:443 200"]
    assert [server.connections for server in (below, origin, alike)] == [1, 1, 1]


@pytest.mark.parametrize("fault", ["down", "wrong-password"])
def test_without_the_parent_only_exceptions_are_dialled(client, sallyport, squid, origin, origins, fault):
    sallyport.config["upstream"]["no_proxy"] = ["corp.example.com"]
    plain, pinned = origins("plain.example.com", tls=False), origins("pinned.example.com")
    excepted = origins("git.corp.example.com")
    if fault == "down":
        squid.process.terminate()
        squid.process.wait(PATIENCE)
    else:
        sallyport.set_secret("parent", "not-the-password")
    for arguments in (f"{CURL_BEARER} {API}/allowed", PLAIN):
        reply = client.curl(arguments)
        assert_refused(reply, 502, "upstream_failed")
        assert "parent proxy" in reply.json()["message"] and reply.headers["Proxy-Authenticate"] is None
    client.sh("! curl -sS --insecure https://pinned.example.com/")
    sallyport.wait_events({"status_detail": "upstream_failed"}, 3)
    assert [server.connections for server in (origin, plain, pinned)] == [0, 0, 0]
    assert client.curl("https://git.corp.example.com/").body == "ok" and excepted.paths == ["/"]


def test_what_squid_refuses_is_not_dialled_directly(client, squid, origin, origins):
    other_port = origins("docs.example.com", port=8443)
    reply = client.curl("https://docs.example.com:8443/")
    assert_refused(reply, 502, "upstream_failed")
    assert "403" in reply.json()["message"] and other_port.connections == 0
    assert client.curl(f"{CURL_BEARER} {API}/allowed").body == "ok"
