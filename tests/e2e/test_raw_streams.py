"""tls:// and tcp:// rules, SOCKS5, and what a TLS hello may look like."""
import contextlib
import socket
import socketserver
import ssl
import struct

import pytest

from support import PYTHON, wire
from support.origin import pattern, sha256_of
from support.resolver import serve_in_background
from support.scenario import API, CURL_BEARER, OURS, SECRET, assert_nothing_left

POLICY = """
allow:
  - {id: pinned, host: "tls://pinned.example.com"}
  - {id: db, host: "tcp://db.example.com:5432"}
  - host: api.example.com
limits: {upload: 80MiB}
"""
ECH = b"\xfe\x0d" + struct.pack(">H", 42) + bytes(42)

# Reads the banner before it says anything, sends, ends its side, and prints what comes back.
TALK = """
import socket, sys
with socket.create_connection(("db.example.com", int(sys.argv[1]))) as sock:
    print(sock.recv(100).decode(), end="")
    sock.sendall(open("sent", "rb").read())
    sock.shutdown(socket.SHUT_WR)
    print(sock.makefile().read())
"""


class Hashing(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(OSError):
            self.request.sendall(b"banner\n")
            self.server.whole.append(sha256_of(iter(lambda: self.request.recv(1 << 20), b"")))
            self.request.sendall(self.server.whole[-1].encode())


class Database(socketserver.ThreadingTCPServer):
    """Speaks first, and answers the end of its input with the input's hash, which it also adds to `whole`."""
    allow_reuse_address = daemon_threads = True

    def __init__(self, address):
        super().__init__((address, 5432), Hashing)
        self.connections, self.whole = 0, []
        serve_in_background(self)


@pytest.fixture
def database(address_of):
    with Database(address_of("db.example.com")) as server:
        yield server
        server.shutdown()


@pytest.fixture
def standard(sallyport):
    sallyport.policy(POLICY)


def connected(gateway, session, target):
    connection = wire.Wire(gateway.proxy).send(wire.request(target, wire.proxy_login(session), "CONNECT", target))
    return connection, connection.head("CONNECT")


def hello(name, extension=b"", record_size=16384):
    """A real client's hello with one more extension, in records of the given size."""
    context, out = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    body = out.read()[9:]
    at = 34
    for length_size in (1, 2, 1):
        at += length_size + int.from_bytes(body[at:at + length_size], "big")
    extensions = extension + body[at + 2:]
    body = body[:at] + struct.pack(">H", len(extensions)) + extensions
    message = b"\x01" + len(body).to_bytes(3, "big") + body
    pieces = [message[start:start + record_size] for start in range(0, len(message), record_size)]
    return b"".join(b"\x16\x03\x01" + struct.pack(">H", len(piece)) + piece for piece in pieces)


def answered(connection, raw):
    """Whether a handshake record comes back."""
    with contextlib.suppress(ConnectionError):
        for start in range(0, len(raw), 700):
            connection.send(raw[start:start + 700])
        return connection.reader.read(1) == b"\x16"
    return False


def test_passthrough_shows_the_client_the_origins_own_certificate(client, standard, sallyport, origins, authority):
    pinned = origins("pinned.example.com")
    sallyport.write("root.pem", authority.file.read_text())
    assert client.curl("--cacert root.pem -H 'Authorization: mine' https://pinned.example.com/x").body == "ok"
    assert pinned.requests[0].headers["Authorization"] == "mine"
    [event] = sallyport.wait_events({"class_uid": 4001, "action_id": 1})
    assert (event["dst_endpoint"]["hostname"], event.get("status_detail")) == ("pinned.example.com", None)
    assert event["traffic"]["bytes_in"] > 0 < event["traffic"]["bytes_out"]


@pytest.mark.parametrize("name, extension", [("other.example.com", b""), (None, b""), ("pinned.example.com", ECH)],
                         ids=["another-name", "no-name", "ech"])
def test_passthrough_needs_the_rules_name_in_the_clear(gateway, session, sallyport, origins, resolver, name, extension):
    pinned = origins("pinned.example.com")
    assert not answered(connected(gateway, session, "pinned.example.com:443")[0], hello(name, extension))
    sallyport.wait_events({"class_uid": 4001, "action_id": 2, "status_detail": "authority_mismatch"})
    assert_nothing_left(resolver, pinned)
    assert answered(connected(gateway, session, "pinned.example.com:443")[0], hello("pinned.example.com"))
    assert pinned.connections == 1


@pytest.mark.parametrize("name, extension", [("api.example.com", ECH), ("pinned.example.com", b"")])
def test_a_large_hello_is_read_however_it_arrives(gateway, session, origins, name, extension):
    origins(name)
    unknown = b"\x7a\x7a" + struct.pack(">H", 6000) + bytes(6000)
    assert answered(connected(gateway, session, f"{name}:443")[0], hello(name, extension + unknown, record_size=50))


def test_a_raw_stream_starts_with_the_servers_banner_and_ends_each_way_apart(sallyport, standard, database, resolver):
    (sallyport.work / "sent").write_bytes(b"".join(pattern(64 << 20)))
    refused = sallyport.run([PYTHON, "-c", TALK, "22"], status=1)
    assert "tcp://db.example.com:22" in refused.stderr
    assert_nothing_left(resolver, database)
    assert sallyport.run([PYTHON, "-c", TALK, "5432"]).stdout == f"banner\n{sha256_of(pattern(64 << 20))}\n"
    [event] = sallyport.wait_events({"class_uid": 4001, "action_id": 1})
    assert (event["traffic"]["bytes_out"], event["traffic"]["bytes_in"]) == (64 << 20, 7 + 64)


def test_connect_opens_a_raw_stream_or_says_why_not(gateway, session, database):
    assert connected(gateway, session, "db.example.com:22")[1].headers["Sallyport-Reason"] == "host_not_allowed"
    connection, reply = connected(gateway, session, "db.example.com:5432")
    assert (reply.status, connection.reader.readline()) == (200, b"banner\n")
    database.shutdown()
    database.server_close()
    assert connected(gateway, session, "db.example.com:5432")[1].status == 502


@pytest.mark.parametrize("cause, reason", [("revoke", "aborted"), ("flood", "limit_exceeded")])
def test_a_stream_that_is_cut_is_reset(gateway, session, sallyport, database, cause, reason):
    connection, _ = connected(gateway, session, "db.example.com:5432")
    assert connection.reader.readline() == b"banner\n"
    with pytest.raises(ConnectionError):
        if cause == "revoke":
            sallyport("session", "revoke", session["id"])
        else:
            connection.send(bytes(100 << 20))
        connection.reader.read()
    sallyport.wait_events({"class_uid": 4001, "status_detail": reason})
    assert database.whole == []


def test_socks5_carries_http_that_is_judged_and_swapped(sallyport, origin, origins, resolver):
    sallyport.policy("""
        credentials: {api: {secret: "store://api", env: API_KEY}}
        allow: [{host: api.example.com, paths: "/orgs/acme/**", credential: api}]""")
    sallyport.set_secret("api", SECRET)
    session = sallyport.serve().session()
    socks = session["proxy_url"].replace("http://", "socks5h://")

    def curl(url, proxy=socks, **options):
        return sallyport.execute(["sh", "-c", f"curl -sS -x {proxy} {CURL_BEARER} {url}"],
                                 env={**sallyport.base_env, **session["env"]}, **options).stdout
    other = origins("other.example.com")
    curl("https://other.example.com/", status=97)
    curl(API + OURS, socks.replace("@", "0@"), status=97)
    curl(API + OURS, "socks5h://" + socks.partition("@")[2], status=97)
    assert "path_not_allowed" in curl(f"{API}/orgs/other/x")
    assert_nothing_left(resolver, origin, other)
    assert curl(API + OURS) == "ok"
    assert origin.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
    sallyport.wait_events({"class_uid": 4001, "status_detail": "host_not_allowed"})
    sallyport.wait_events({"class_uid": 4001, "status_detail": "unknown_session"}, count=2)


@pytest.mark.parametrize("command, port, code", [(1, 5432, 0), (1, 22, 2), (2, 5432, 1), (3, 5432, 1)],
                         ids=["connect", "another-port", "bind", "udp"])
def test_socks5_opens_raw_streams_by_connect_alone(gateway, session, database, command, port, code):
    connection = wire.Wire(gateway.proxy, wire.SOURCE)
    for byte in b"\x05\x01\x00" + bytes([5, command, 0, 3, 14]) + b"db.example.com" + struct.pack(">H", port):
        connection.send(bytes([byte]))
    assert connection.reader.read(12)[:4] == bytes([5, 0, 5, code])
    assert connection.reader.readline() == (b"banner\n" if code == 0 else b"")
    assert database.connections == (code == 0)


@pytest.mark.parametrize("first_is_silent", [False, True])
def test_ipv6_goes_first_and_a_silent_address_is_raced(client, standard, sallyport, origins, resolver, first_is_silent):
    over_v4 = origins("api.example.com")
    resolver.addresses["api.example.com"].insert(0, "::1")
    sallyport.config["upstream"]["private_networks"].append("::1/128")
    with contextlib.ExitStack() as held:
        if first_is_silent:
            # A full backlog drops further SYNs, as a dead address does.
            held.enter_context(socket.create_server(("::1", 443), family=socket.AF_INET6, backlog=0))
            held.enter_context(socket.create_connection(("::1", 443)))
        else:
            over_v6 = origins("api.example.com")
        assert client.curl(f"{API}/x").body == "ok"
    assert (over_v4 if first_is_silent else over_v6).paths == ["/x"]
    sallyport.wait_events({"class_uid": 4002, "dst_endpoint.ip": over_v4.address if first_is_silent else "::1"})
