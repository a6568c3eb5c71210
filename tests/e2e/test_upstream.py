"""The way to the origin: its certificate is verified, its connections are reused, its failures are named."""
import threading

import pytest

from support import PATIENCE, wait_for
from support.authority import Authority
from support.scenario import API, CURL_BEARER, OURS, SECRET, assert_refused
from support.wire import bearer, request, tunnel

pytestmark = pytest.mark.usefixtures("standard")


@pytest.mark.parametrize("fault", ["unknown-root", "another-name", "expired", "wildcard-too-high", "no-tls"])
def test_an_origin_with_a_bad_certificate_never_gets_the_secret(client, origins, authority, folder, fault):
    context = {
        "unknown-root": lambda: Authority(folder / "unknown", "Unknown root").server_context("api.example.com"),
        "another-name": lambda: authority.server_context("docs.example.com"),
        "expired": lambda: authority.server_context("api.example.com", days_left=-1),
        "wildcard-too-high": lambda: authority.server_context("*.com"),
        "no-tls": lambda: None,
    }[fault]()
    bad, good = origins("api.example.com", tls=False, port=443, context=context), origins("docs.example.com")
    client.sallyport.config["limits"]["handshake_timeout"] = "5s"
    reply = client.curl(f"{CURL_BEARER} {API}{OURS}")
    assert reply.status in (502, 504)
    assert_refused(reply, reply.status, "upstream_failed")
    assert bad.connections > 0 and bad.requests == []
    assert client.curl("https://docs.example.com/").status == 200 and good.paths == ["/"]


@pytest.mark.parametrize("name, status", [("api.example.com", 200), ("docs.example.com", 502)])
def test_connect_to_changes_the_address_and_not_the_name(client, sallyport, origins, authority, resolver, name, status):
    resolver.addresses["elsewhere"] = ["127.0.2.1"]
    moved = origins("elsewhere", port=9443, context=authority.server_context(name))
    sallyport.config["upstream"]["connect_to"] = {"api.example.com:443": "127.0.2.1:9443"}
    assert client.curl(f"{CURL_BEARER} {API}{OURS}").status == status
    seen = [(each.headers["Host"], each.headers["Authorization"]) for each in moved.requests]
    assert seen == ([("api.example.com", f"Bearer {SECRET}")] if status == 200 else [])
    assert resolver.queries == []


@pytest.mark.parametrize("addresses", [None, ["127.0.1.200"]], ids=["no-such-name", "nothing-listens"])
def test_an_origin_that_is_not_there(client, resolver, addresses):
    if addresses:
        resolver.addresses["docs.example.com"] = addresses
    reply = client.curl("https://docs.example.com/")
    assert_refused(reply, 502, "upstream_failed")
    assert "127.0." not in f"{reply.headers}{reply.body}"


def test_a_dead_address_is_passed_over(client, origin, resolver):
    resolver.addresses["api.example.com"] = ["127.0.1.200", origin.address, "127.0.1.201"]
    assert client.curl(f"{API}/public/x").status == 200


def test_clients_that_come_and_go_share_origin_connections_and_look_ups(client, sallyport, origin, resolver):
    client.sh(f"for n in $(seq 12); do curl -fsS {CURL_BEARER} {API}/orgs/acme/$n || exit; done")
    workers = sallyport.config["workers"]
    assert len(origin.requests) == 12 and origin.connections <= workers
    assert len(resolver.queries) <= 2 * workers  # A and AAAA.


def test_names_at_one_address_share_no_connection(client, origins, resolver):
    docs = origins("docs.example.com")
    resolver.addresses["api.example.com"] = [docs.address]
    client.sallyport.config["workers"] = 1
    reply = client.curl(f"https://docs.example.com/ -o /dev/null --next -sSi {CURL_BEARER} {API}{OURS}")
    assert_refused(reply, 502, "upstream_failed")
    assert docs.paths == ["/"]


def test_a_pooled_connection_that_the_origin_closed_is_replaced(connect, origin):
    wire = connect()
    assert wire.get("/public/1").status == 200
    origin.drop_connections()
    wait_for(lambda: not origin.open_sockets, "the origin to close")
    assert wire.get("/public/2", {"Content-Length": 0}, method="POST").status == 200
    assert [(seen.path, seen.connection) for seen in origin.requests] == [("/public/1", 1), ("/public/2", 2)]


def test_a_post_that_reached_the_origin_is_not_sent_again(connect, origin):
    origin.script("/public/dropped", b"")
    wire = connect()
    assert wire.get("/public/1").status == 200
    assert_refused(wire.get("/public/dropped", {"Content-Length": 0}, method="POST"), 502, "upstream_failed")
    assert origin.paths == ["/public/1", "/public/dropped"]


@pytest.mark.parametrize("limits", [{"response_timeout": "1s"}])
def test_a_silent_origin_times_out(connect, origin):
    release = threading.Event()
    origin.route("/public/silent", lambda exchange: release.wait(PATIENCE))
    assert_refused(connect().get("/public/silent"), 504, "upstream_failed")
    release.set()
    assert connect().get("/public/x").status == 200


def test_concurrent_sessions_each_get_their_own_replies(gateway, origin):
    sessions = {org: gateway.session("--param", f"org={org}") for org in ("a", "b", "c", "d")}
    wires = [(org, f"/orgs/{org}/{number}/echo", tunnel(gateway, sessions[org]))
             for org in sessions for number in range(10)]
    for _ in range(3):
        for org, path, wire in wires:
            wire.send(request(path, bearer(sessions[org])))
        assert [wire.reply().json()["target"] for _, _, wire in wires] == [path for _, path, _ in wires]
    assert {seen.headers["Authorization"] for seen in origin.requests} == {f"Bearer {SECRET}"}
