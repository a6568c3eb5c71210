"""Nobody uses up the names, certificates, connections or descriptors that a second session needs."""
import collections
import contextlib
import itertools
import os
import select
import signal
import socket
import ssl
import struct
import threading
from pathlib import Path

import dns.message
import dns.query
import dns.rcode
import pytest

from support import PATIENCE, wait_for, wire
from support.abuse import MIB, offer, pour, set_limit
from support.abuse import descriptors_fixture, gateway_fixture  # noqa: F401
from support.http2 import Http2Client
from support.scenario import assert_refused

FEW_DESCRIPTORS = 256
# Nothing in these tests is freed by waiting.
PATIENT = {"head_timeout": "5m", "handshake_timeout": "5m", "idle_client_timeout": "5m", "idle_origin_timeout": "5m"}
scarce = pytest.mark.parametrize("descriptors, limits", [(FEW_DESCRIPTORS, PATIENT)], ids=["scarce"])


def name(number):
    return f"n{number:05}.many.example.com"


@pytest.fixture
def crowd():
    """Keeps connections open until the test ends."""
    links = []
    yield links
    for link in links:
        link.sock.close()


def test_a_flood_of_names(gateway, session, resolver):
    template, asked = dns.message.make_query(name(0), "A").to_wire(), list(resolver.queries)
    link = wire.Wire(gateway.dns, wire.SOURCE)

    def flood():
        codes = collections.Counter()
        for first in range(0, 20_000, 500):
            link.send(b"".join(struct.pack(">H", len(template)) + template.replace(b"n00000", b"n%05d" % number)
                               for number in range(first, first + 500)))
            for _ in range(500):
                codes[link.reader.read(int.from_bytes(link.reader.read(2), "big"))[3] & 15] += 1
        return codes

    # New addresses come only as fast as the store sets them aside.
    wait_for(lambda: flood()[dns.rcode.NOERROR] >= 16_384, "the session to have all its names")
    assert flood() == {dns.rcode.NOERROR: 16_384, dns.rcode.NXDOMAIN: 3_616} and resolver.queries == asked

    def is_answered(number, source):
        query = dns.message.make_query(name(number), "A")
        return bool(dns.query.udp(query, gateway.dns[0], PATIENCE, gateway.dns[1], source).answer)
    gateway.session("--source", "127.0.0.10")
    assert is_answered(7, wire.SOURCE) and not is_answered(20_000, wire.SOURCE) and is_answered(20_000, "127.0.0.10")


def test_a_flood_of_certificates(gateway, session):
    context = ssl.create_default_context(cadata=session["ca_pem"])

    def certificate(host):
        with context.wrap_socket(wire.Wire(gateway.transparent, wire.SOURCE).sock, server_hostname=host) as sock:
            return sock.getpeercert()["serialNumber"]

    first = certificate(name(0))
    assert certificate(name(0)) == first
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=name(0)).do_handshake()
    template = hello.read()
    for start in range(1, 1100, 100):
        links = [wire.Wire(gateway.transparent, wire.SOURCE).send(template.replace(b"n00000", b"n%05d" % number))
                 for number in range(start, start + 100)]
        gateway.neighbour.assert_served()
        for link in links:
            with link.sock:
                assert link.sock.recv(1) == b"\x16"
    assert certificate(name(0)) != first, "the cache holds 1,024"


@scarce
@pytest.mark.parametrize("listener, opening", [
    ("proxy", b""), ("proxy", wire.request("api.example.com:443", method="CONNECT")), ("proxy", b"\x05"), ("dns", b""),
], ids=["silent", "refused", "socks", "dns"])
def test_callers_with_no_session_lock_nobody_out(gateway, crowd, listener, opening):
    yet_to_log_in = wire.Wire(gateway.proxy)
    crowd += [offer(wire.Wire(getattr(gateway, listener), "127.0.0.66"), opening) for _ in range(FEW_DESCRIPTORS + 50)]
    gateway.neighbour.assert_served()
    gateway.neighbour.assert_served(yet_to_log_in)
    gateway.session()


@scarce
@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "at once"])
@pytest.mark.parametrize("listener", ["proxy", "transparent", "dns"])
def test_a_sessions_connections_lock_nobody_out(gateway, session, crowd, listener, at_once):
    opening = wire.request("api.example.com:443", wire.proxy_login(session), "CONNECT") if listener == "proxy" else b""
    yet_to_log_in = wire.Wire(gateway.proxy)
    if at_once:
        gateway.process.send_signal(signal.SIGSTOP)
    for _ in range(FEW_DESCRIPTORS + 50):
        with contextlib.suppress(ConnectionResetError):
            crowd.append(offer(wire.Wire(getattr(gateway, listener), wire.SOURCE), opening))
    gateway.process.send_signal(signal.SIGCONT)
    gateway.neighbour.assert_served()
    gateway.neighbour.assert_served(yet_to_log_in)
    gateway.session()


@scarce
def test_a_sessions_streams_to_an_http1_origin_lock_nobody_out(gateway, session, origins):
    origin, release = origins("api.example.com"), threading.Event()
    origin.route("/public/wait", lambda exchange: release.wait(PATIENCE) and exchange.reply())
    clients = [Http2Client(wire.Wire(gateway.transparent, wire.SOURCE).sock, session) for _ in range(3)]
    streams = [client.open("/public/wait") for client in clients for _ in range(100)]
    try:
        wait_for(lambda: len(origin.requests) + sum(each.ended for each in streams) == 300, "each to leave or fail")
        gateway.neighbour.assert_served()
    finally:
        release.set()
    assert {each.wait().headers.get("sallyport-reason") for each in streams} == {None, "limit_exceeded"}


@scarce
def test_a_sessions_pooled_connections_lock_nobody_out(gateway, session, origins, resolver):
    origin, link = origins(name(0), tls=False), wire.Wire(gateway.proxy, wire.SOURCE)
    for number in range(FEW_DESCRIPTORS):
        resolver.addresses[name(number)] = [origin.address]
        assert link.get(f"http://{name(number)}/", host=name(number)).status == 200
    gateway.neighbour.assert_served()


def test_stalled_raw_streams_hold_few_pipes_and_lose_no_byte(gateway, session, address_of, crowd):
    def pipes():
        return sum(each.is_fifo() for each in Path(f"/proc/{gateway.process.pid}/fd").iterdir())

    def begin():
        link = wire.Wire(gateway.proxy).send(wire.request("raw.example.com:7000", wire.proxy_login(session), "CONNECT"))
        crowd.append(link)
        assert link.head("CONNECT").status == 200
        return link, ends.enter_context(server.accept()[0])

    before = pipes()
    with socket.create_server((address_of("raw.example.com"), 7000)) as server, contextlib.ExitStack() as ends:
        for _ in range(16):
            assert pour(begin()[1], bytes(MIB), patience=0.2) == "held"
        assert pipes() - before == 2 * 8
        (link, end), sent = begin(), os.urandom(3 * MIB)
        threading.Thread(target=lambda: (end.sendall(sent), end.shutdown(socket.SHUT_WR))).start()
        assert link.rest() == sent


def test_a_sessions_look_ups_that_hang_lock_nobody_out(gateway, session, resolver, crowd):
    resolver.answer = lambda query, answer=resolver.answer: None if b"many" in query.to_wire() else answer(query)
    for number in range(600):
        crowd.append(wire.Wire(gateway.proxy, wire.SOURCE))
        crowd[-1].send(wire.request(f"http://{name(number)}/", host=name(number)))
    assert "too many names" in crowd[-1].reply().json()["message"]
    gateway.neighbour.assert_served()


def test_a_look_up_with_no_descriptor_left(gateway, session, origins, resolver):
    """The limit rises one by one, so that the look-up and the dial each lack every descriptor that they need."""
    origin, link = origins(name(0), tls=False), wire.Wire(gateway.proxy, wire.SOURCE)
    assert link.get("http://other.example.org/", host="other.example.org").status == 403
    for most in itertools.count(3):
        resolver.addresses[name(most)] = [origin.address]
        set_limit(gateway, "nofile", most)
        reply = link.get(f"http://{name(most)}/", host=name(most))
        if reply.status == 200:
            break
        assert_refused(reply, 502, "upstream_failed")
        assert most < FEW_DESCRIPTORS
    set_limit(gateway, "nofile", FEW_DESCRIPTORS)
    assert most > 3 and origin.paths == ["/"]


def test_a_look_up_that_lacked_a_descriptor_fails_no_later_one(gateway, session, origins, resolver):
    origin, links = origins(name(0), tls=False), [wire.Wire(gateway.proxy, wire.SOURCE) for _ in range(2)]
    assert [link.get("http://other.example.org/", host="other.example.org").status for link in links] == [403, 403]
    for most in itertools.count(3):
        set_limit(gateway, "nofile", most)
        links[0].send(wire.request(f"http://{name(most)}/", host=name(most)))
        wait_for(lambda: name(most) in resolver.queries or select.select([links[0].sock], [], [], 0)[0], "a look-up")
        if name(most) in resolver.queries:
            break
        assert_refused(links[0].reply(), 502, "upstream_failed")
    set_limit(gateway, "nofile", FEW_DESCRIPTORS)
    assert links[1].get(f"http://{name(0)}/", host=name(0)).status == 200
    assert origin.paths == ["/"]


def test_a_client_that_comes_when_no_descriptor_is_left_is_served_when_one_is(gateway, session, origins):
    origins(name(0), tls=False)
    set_limit(gateway, "nofile", 3)
    link = wire.Wire(gateway.proxy, wire.SOURCE).send(wire.request(f"http://{name(0)}/", host=name(0)))
    link.sock.settimeout(0.3)
    with pytest.raises(TimeoutError):
        link.sock.recv(1, socket.MSG_PEEK)
    link.sock.settimeout(PATIENCE)
    set_limit(gateway, "nofile", FEW_DESCRIPTORS)
    assert link.reply().status == 200


@pytest.mark.parametrize("group, agreed", [("X25519", True), ("P-256", True), ("P-521", False), ("ffdhe8192", False)])
def test_a_client_cannot_choose_a_costly_key_exchange(gateway, sallyport, session, group, agreed):
    done = sallyport.execute(["openssl", "s_client", "-bind", wire.SOURCE, "-connect", "%s:%d" % gateway.transparent,
                              "-servername", "api.example.com", "-groups", group], status=None)
    assert ("Server Temp Key" in done.stdout) == agreed and (done.returncode == 0) == agreed
