"""What could be read in two ways is refused, from either side, and the gateway goes on serving."""
import contextlib

import pytest

from support import wait_for
from support.scenario import API, assert_nothing_left, assert_refused
from support.wire import SOURCE, Wire, request

POST = b"POST /public/x HTTP/1.1\r\nHost: api.example.com\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
SMUGGLED = request("/public/smuggled")
OK = b"HTTP/1.1 200 OK\r\n"


def cases(**named):
    return pytest.mark.parametrize("raw", named.values(), ids=named.keys())


def assert_still_serving(connect):
    reply = connect().get("/public/after")
    assert (reply.status, reply.body) == (200, "ok")


@cases(
    length_and_chunked=POST + b"Content-Length: 5\r\n" + CHUNKED + b"\r\n0\r\n\r\n",
    chunked_and_length=POST + CHUNKED + b"Content-Length: 5\r\n\r\n0\r\n\r\n",
    two_lengths=POST + b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n",
    list_of_lengths=POST + b"Content-Length: 0, 5\r\n\r\n",
    signed_length=POST + b"Content-Length: +5\r\n\r\n",
    hex_length=POST + b"Content-Length: 0x5\r\n\r\n",
    empty_length=POST + b"Content-Length:\r\n\r\n",
    overflowing_length=POST + b"Content-Length: 18446744073709551616\r\n\r\n",
    unknown_coding=POST + b"Transfer-Encoding: gzip\r\n\r\n",
    chunked_not_last=POST + b"Transfer-Encoding: chunked, gzip\r\n\r\n",
    chunked_twice=POST + CHUNKED * 2 + b"\r\n0\r\n\r\n",
    chunked_with_junk=POST + b"Transfer-Encoding: chunked;x\r\n\r\n0\r\n\r\n",
    chunked_in_http_1_0=POST.replace(b"1.1", b"1.0") + CHUNKED + b"\r\n0\r\n\r\n",
    space_before_colon=POST + b"Content-Length : 5\r\n\r\n",
    folded_field=POST + b"X-A: b\r\n Content-Length: 5\r\n\r\n",
    bare_lf=POST + b"X-A: b\nContent-Length: 5\r\n\r\n",
    bare_cr=POST + b"X-A: b\rContent-Length: 5\r\n\r\n",
    nul_in_value=POST + b"X-A: b\0c\r\n\r\n",
    two_hosts=POST + b"Host: docs.example.com\r\n\r\n",
    no_host=b"GET /public/x HTTP/1.1\r\n\r\n",
    space_in_target=request("/public/x /admin"),
    fragment=request("/public/x#y"),
    broken_escape=request("/public/%zz"),
    dot_segment=request("/public/../admin"),
)
def test_an_ambiguous_request_is_refused(connect, origin, resolver, raw):
    wire = connect().send(raw)
    assert_refused(wire.reply(), 400, "malformed_request")
    assert_nothing_left(resolver, origin)
    assert_still_serving(connect)
    assert origin.paths == ["/public/after"]


def test_nothing_is_read_after_a_framing_error(connect, origin):
    wire = connect().send(POST + b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n" + SMUGGLED)
    assert wire.reply().status == 400
    assert (wire.rest(), origin.connections) == (b"", 0)


def test_the_body_of_a_refused_request_is_not_a_request(connect, origin):
    wire = connect().send(request("/admin", {"Content-Length": len(SMUGGLED)}, "POST") + SMUGGLED
                          + request("/public/last", {"Connection": "close"}))
    assert wire.reply().status == 403
    wire.rest()
    assert origin.paths in ([], ["/public/last"])


@cases(
    length=POST + b"Content-Length: 5\r\n\r\nhello",
    chunks=POST + CHUNKED + b"\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    extension=POST + b"transfer-encoding: CHUNKED\r\n\r\n05;a=b\r\nhello\r\n0\r\n\r\n",
    length_named_in_connection=POST + b"Connection: Content-Length\r\nContent-Length: 5\r\n\r\nhello",
)
def test_plain_framing_passes_a_byte_at_a_time(connect, origin, raw):
    wire = connect()
    for byte in raw:
        wire.send(bytes([byte]))
    assert wire.reply().status == 200
    assert [seen.body for seen in origin.requests] == [b"hello"]


@cases(not_hex=b"zz\r\nhello\r\n", signed=b"+5\r\nhello\r\n", overflow=b"10000000000000005\r\nhello\r\n",
       bare_lf=b"5\nhello\r\n", lf_in_extension=b'5;a="\n"\r\nhello\r\n', too_long=b"3\r\nhello\r\n")
def test_a_broken_chunk_never_completes_a_request(connect, origin, raw):
    wire = connect().send(POST + CHUNKED + b"\r\n" + raw + b"0\r\n\r\n" + SMUGGLED)
    assert_refused(wire.reply(), 400, "malformed_request")
    assert wire.rest() == b""
    assert_still_serving(connect)
    assert [seen.path for seen in origin.requests if seen.sha256] == ["/public/after"]


@pytest.mark.parametrize("status, refused, allowed", [
    pytest.param(431, request("/public/x", {"X-A": "a" * 70_000}), request("/public/x", {"X-A": "a" * 60_000}),
                 id="field"),
    pytest.param(431, request("/public/x", {f"X-{n}": n for n in range(100)}),
                 request("/public/x", {f"X-{n}": n for n in range(90)}), id="count"),
    pytest.param(414, request("/public/" + "a" * 70_000), request("/public/" + "a" * 8_000), id="target"),
])
def test_an_oversized_head_is_refused(connect, origin, resolver, status, refused, allowed):
    assert_refused(connect().send(refused).reply(), status, "too_large")
    assert_nothing_left(resolver, origin)
    assert connect().send(allowed).reply().status == 200


def test_the_proxy_port_refuses_junk_and_oversized_heads(gateway, connect, origin):
    assert_refused(Wire(gateway.proxy).send(b"not http at all\r\n\r\n").reply(), 400, "malformed_request")
    oversized = request("api.example.com:443", {"X-A": "a" * 70_000}, "CONNECT")
    assert_refused(Wire(gateway.proxy).send(oversized).reply(), 431, "too_large")
    assert_still_serving(connect)


@pytest.mark.parametrize("limits", [{"head_timeout": "2s"}])
def test_a_head_that_trickles_is_cut_off_while_others_are_served(connect, origin):
    wire = connect().send(POST + b"X-Slow: ")
    assert_still_serving(connect)
    wire.sock.settimeout(0.1)
    with contextlib.suppress(ConnectionError):
        for _ in range(200):
            with contextlib.suppress(TimeoutError):
                assert not wire.send(b"a").sock.recv(65536).startswith(OK[:12])
                break
        else:
            pytest.fail("each byte put the deadline off")
    assert origin.paths == ["/public/after"]


@pytest.mark.parametrize("limits", [{"head_timeout": "1s", "handshake_timeout": "1s", "idle_client_timeout": "1s"}])
def test_clients_that_stall_are_let_go(gateway, connect, origin):
    idle = connect()
    assert idle.get("/public/x").status == 200
    half_a_hello = b"\x16\x03\x01\x02\x00\x01"
    stalled = [idle, Wire(gateway.proxy), Wire(gateway.proxy).send(b"CONNECT api"), Wire(gateway.transparent, SOURCE),
               Wire(gateway.transparent, SOURCE).send(half_a_hello)]
    assert [wire for wire in stalled if wire.rest().startswith(OK[:12])] == []
    assert_still_serving(connect)


@cases(
    length_and_chunked=OK + b"Content-Length: 3\r\n" + CHUNKED + b"\r\n2\r\nhi\r\n0\r\n\r\n",
    two_lengths=OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi",
    negative_length=OK + b"Content-Length: -2\r\n\r\nhi",
    space_before_colon=OK + b"Content-Length : 2\r\n\r\nhi",
    bare_cr=OK + b"X-A: b\rSet-Cookie: c\r\nContent-Length: 2\r\n\r\nhi",
    not_http=b"SSH-2.0-server\r\n\r\n",
    two_digit_status=b"HTTP/1.1 20 OK\r\nContent-Length: 2\r\n\r\nhi",
    unasked_upgrade=b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n",
    oversized_head=OK + b"X-A: " + b"a" * 70_000 + b"\r\nContent-Length: 2\r\n\r\nhi",
    too_many_fields=OK + b"X-A: b\r\n" * 501 + b"Content-Length: 2\r\n\r\nhi",
)
def test_an_ambiguous_response_is_refused_and_its_connection_dropped(connect, origin, raw):
    origin.script("/public/bad", raw, close=False)
    assert_refused(connect().get("/public/bad"), 502, "upstream_failed")
    for _ in range(2):
        assert_still_serving(connect)
    assert [seen.path for seen in origin.requests if seen.connection == 1] == ["/public/bad"]


def test_bytes_after_a_response_never_answer_the_next_request(connect, origin):
    origin.script("/public/two", OK + b"Content-Length: 3\r\n\r\none" + OK + b"Content-Length: 3\r\n\r\ntwo", False)
    wire = connect()
    assert [wire.get(path).body for path in ("/public/two", "/public/x")] == ["one", "ok"]


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 304)])
def test_a_length_without_a_body_does_not_hold_up_the_next_request(connect, origin, method, status):
    origin.script("/public/empty", b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n" % status, close=False)
    wire = connect().send(request("/public/empty", method=method))
    assert wire.head(method).status == status
    assert wire.get("/public/x").body == "ok"


@cases(
    short_of_its_length=OK + b"Content-Length: 100\r\n\r\npart",
    no_last_chunk=OK + CHUNKED + b"\r\n4\r\npart\r\n",
    inside_a_chunk=OK + CHUNKED + b"\r\n64\r\npart",
    broken_chunk=OK + CHUNKED + b"\r\n4\r\npart\r\nzz\r\n0\r\n\r\n",
    no_length_and_no_close_notify=OK + b"\r\npart",
    inside_the_head=OK + b"Content-Le",
)
@pytest.mark.parametrize("version", ["", "--http1.0"], ids=["default", "http1.0"])
def test_a_cut_off_response_never_looks_complete(client, standard, origin, raw, version):
    origin.script("/public/cut", raw)
    origin.script("/public/whole", OK + CHUNKED + b"\r\n4\r\npart\r\n0\r\n\r\n")
    done = client.sh(f"curl -fsS {version} {API}/public/whole && ! curl -fsS {version} -o /dev/null {API}/public/cut")
    assert done.stdout == "part"
    assert origin.paths[:2] == ["/public/whole", "/public/cut"]


@cases(short_of_its_length=b"Content-Length: 100\r\n\r\npart", no_last_chunk=CHUNKED + b"\r\n4\r\npart\r\n")
def test_a_cut_off_request_never_looks_complete(connect, origin, raw):
    wire = connect().send(POST + raw)
    wait_for(lambda: origin.requests and origin.requests[0].size == 4, "the first part")
    wire.sock.close()
    wait_for(lambda: not origin.open_sockets, "the gateway to drop the origin")
    assert origin.requests[0].sha256 == ""
