"""Exchanges that are more than a request and then a response: Expect, early replies, pipelining, WebSocket."""
import socket
import threading

import pytest

from support import PATIENCE, PYTHON, wait_for, wire
from support.scenario import API, OURS, SECRET, assert_nothing_left

UPGRADE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "a2V5",
           "Sec-WebSocket-Version": "13"}
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
WEBSOCKET_POLICY = """
credentials:
  api: {secret: "store://api"}
allow:
  - {host: api.example.com, methods: WEBSOCKET, paths: /feed, credential: api}
  - {host: api.example.com, methods: GET, paths: /page}
"""

# It writes the whole body before it reads, as most clients do.
BLIND_UPLOAD = """
import sys, urllib.error, urllib.request
try:
    print(urllib.request.urlopen(sys.argv[1], bytes(48 << 20)).status)
except urllib.error.HTTPError as refusal:
    print(refusal.status)
"""

MANY_CONNECTIONS = """
import resource, socket, ssl
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
context, address = ssl.create_default_context(), (socket.gethostbyname("api.example.com"), 443)
held = [context.wrap_socket(socket.create_connection(address), server_hostname="api.example.com") for _ in range(2000)]
for each in held:
    each.sendall(b"GET /public/x HTTP/1.1\\r\\nHost: api.example.com\\r\\n\\r\\n")
print(sum(each.recv(100).startswith(b"HTTP/1.1 200") for each in held))
"""


def test_expect_gets_one_bare_100_and_a_refusal_gets_none(connect, origin, resolver):
    fields = {"Content-Length": 4, "Expect": "100-continue"}
    refused = connect().send(wire.request("/private", fields, "POST")).rest()
    assert refused.startswith(b"HTTP/1.1 403 ")
    assert_nothing_left(resolver, origin)

    origin.script("/public/x", b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    connection = connect().send(wire.request("/public/x", {**fields, "Connection": "close"}, "POST"))
    assert connection.reader.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert connection.send(b"body").rest().startswith(b"HTTP/1.1 200 ")
    assert origin.requests[0].body == b"body"


@pytest.mark.parametrize("path, status", [("/private", 403), ("/public/early", 413), ("/public/whole", 200)])
@pytest.mark.parametrize("tool", ["python", "--http1.1", "--http2"])
def test_a_reply_during_an_upload_is_seen_and_not_a_reset(client, standard, origin, tool, path, status):
    def answer_and_close(exchange):
        exchange.reply(b"too big", 413, {"Connection": "close"})
    origin.route("/public/early", answer_and_close, early=True)
    if tool == "python":
        done = client([PYTHON, "-c", BLIND_UPLOAD, API + path])
    else:
        done = client.sh(f"head -c 48M /dev/zero | curl -sS {tool} -H Expect: --data-binary @- -o /dev/null "
                         f"-w '%{{http_code}}' {API}{path}")
    assert int(done.stdout) == status
    assert [seen.size for seen in origin.requests] == {403: [], 413: [0], 200: [48 << 20]}[status]


@pytest.mark.parametrize("upload", ["--data-binary @big", "-T big", "-T - <big"])
def test_curl_over_http2_ends_on_an_early_error_that_comes_in_pieces(client, sallyport, standard, origin, upload):
    origin.route("/public/early", lambda exchange: exchange.stream([b"too", b" ", b"big"], 413), early=True)
    (sallyport.work / "big").write_bytes(bytes(20 << 20))
    done = client.sh(f"for try in $(seq 10); do curl -sS -m 20 --http2 {upload} {API}/public/early || exit; done")
    assert done.stdout == "too big" * 10


def test_pipelined_requests_are_each_judged_and_answered_in_order(connect, origin):
    paths = [f"/{'private' if number % 3 == 1 else 'public'}/{number}/echo" for number in range(30)]
    connection = connect().send(b"".join(wire.request(path) for path in paths))
    replies = [connection.reply() for _ in paths]
    assert [reply.json().get("target", reply.reason) for reply in replies] == [
        path if "public" in path else "path_not_allowed" for path in paths]
    assert origin.paths == [path for path in paths if "public" in path]


def test_a_client_that_ends_its_side_still_gets_its_reply(gateway, session, origins):
    origins("plain.example.com", tls=False)
    connection = wire.Wire(gateway.transparent, wire.SOURCE).send(wire.request("/x", host="plain.example.com"))
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.reply().body == "ok"


def test_a_client_that_gives_up_ends_the_origins_work(connect, origin, sallyport):
    noticed = threading.Event()
    origin.route("/public/slow", lambda exchange: exchange.rfile.read(1) or noticed.set())
    connection = connect().send(wire.request("/public/slow"))
    wait_for(lambda: origin.requests, lambda: "the request")
    connection.sock.shutdown(socket.SHUT_RDWR)
    assert noticed.wait(PATIENCE)
    sallyport.wait_events({"status_detail": "aborted"})


@pytest.mark.parametrize("method, status", [("GET", 200), ("POST", 404)])
def test_a_body_that_an_origin_may_ignore_never_shares_its_connection(connect, session, origin, method, status):
    # Such an origin would take the body for a request, and the next request's secret for that one's body.
    origin.route("/public/deaf", lambda exchange: exchange.reply(status=status), early=True)
    body = b"POST /public/paste HTTP/1.1\r\nHost: api.example.com\r\nContent-Length: 100\r\n\r\n"
    connection = connect().send(wire.request("/public/deaf", {"Content-Length": len(body)}, method) + body)
    assert connection.reply().status == status
    assert connection.get(OURS, wire.bearer(session)).status == 200
    assert [seen.connection for seen in origin.requests if seen.path == OURS] == [2]
    assert not any(SECRET.encode() in seen.body for seen in origin.requests)


def test_a_redirect_goes_back_to_the_client_and_its_next_hop_is_judged(client, standard, origin, origins):
    docs, other = origins("docs.example.com"), origins("other.example.com")
    for name in ("docs", "other"):
        origin.script(f"/public/{name}", f"HTTP/1.1 302 Found\r\nLocation: https://{name}.example.com/x\r\n"
                                         "Content-Length: 0\r\n\r\n".encode(), close=False)
    assert client.curl(f"-L {API}/public/docs").status == 200
    assert client.sh(f"curl -sSL {API}/public/other", status=None).returncode != 0
    assert (docs.paths, other.connections) == (["/x"], 0)


def test_two_thousand_connections_at_once_all_complete(sallyport, standard, origin):
    sallyport.config["limits"].update(handshake_timeout="60s", connect_timeout="60s", idle_client_timeout="300s")
    assert sallyport.run([PYTHON, "-c", MANY_CONNECTIONS], timeout=240).stdout == "2000\n"
    assert len(origin.requests) == 2000


@pytest.fixture
def websocket(sallyport, origin):
    """A connection under WEBSOCKET_POLICY, and its token. The origin's first frame comes together with its 101."""
    def converse(exchange):
        exchange.wfile.write(SWITCHING + b"\x81\x05hello")
        exchange.seen.body += exchange.rfile.read(8)
        exchange.wfile.write(b"\x88\x00")
        exchange.close_connection = True
    for path in ("/feed", "/page"):
        origin.route(path, converse)
    sallyport.policy(WEBSOCKET_POLICY)
    sallyport.set_secret("api", SECRET)
    gateway = sallyport.serve()
    session = gateway.session()
    return wire.tunnel(gateway, session), wire.bearer(session)


def test_a_websocket_handshake_is_judged_and_swapped(websocket, origin, sallyport):
    connection, token = websocket
    assert connection.get("/page", UPGRADE).reason == "method_not_allowed"
    assert connection.get("/feed", token).reason == "method_not_allowed"
    assert connection.get("/feed", token, method="WEBSOCKET").reason == "malformed_request"
    assert origin.connections == 0

    assert connection.send(wire.request("/feed", {**UPGRADE, **token})).head().status == 101
    assert connection.reader.read(7) == b"\x81\x05hello"
    assert connection.send(b"\x81\x82\0\0\0\0hi").rest() == b"\x88\x00"
    [seen] = origin.requests
    assert (seen.headers["Authorization"], seen.headers["Upgrade"]) == (f"Bearer {SECRET}", "websocket")
    assert seen.body == b"\x81\x82\0\0\0\0hi"
    connection.sock.shutdown(socket.SHUT_RDWR)
    sallyport.wait_events({"http_response.code": 101, "action_id": 1})


def test_only_a_websocket_that_was_asked_for_and_granted_opens_a_stream(websocket, origin):
    connection, token = websocket
    assert connection.get("/page", {"Connection": "Upgrade", "Upgrade": "h2c"}).reason == "upstream_failed"
    assert origin.requests[0].headers["Upgrade"] is None

    origin.route("/feed", lambda exchange: exchange.reply(status=426))
    connection.send(wire.request("/feed", {**UPGRADE, **token}) + wire.request("/private"))
    assert (connection.reply().status, connection.reply().reason) == (426, "path_not_allowed")
    assert origin.paths == ["/page", "/feed"]
