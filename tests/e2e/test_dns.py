"""The sandbox's resolver answers from the policy and forwards nothing."""
import ipaddress
import re
import socket

import pytest

from support.scenario import API, CURL_BEARER, OURS, SECRET
from support.wire import SOURCE

SYNTHETIC = ipaddress.ip_network("198.18.0.0/15")
DIG = ["dig", "+noall", "+comments", "+answer", "+tries=1", "+time=10"]

each_transport = pytest.mark.parametrize("transport", ["+notcp", "+tcp"])


def answers(output):
    """The status and the addresses of each reply that dig printed."""
    return [(part.split(",")[0], re.findall(r"^[^;\s]\S*\s+\d+\s+IN\s+\S+\s+(\S+)$", part, re.MULTILINE))
            for part in output.split("status: ")[1:]]


def assert_synthetic(answer):
    status, [address] = answer
    assert status == "NOERROR" and ipaddress.ip_address(address) in SYNTHETIC


@pytest.fixture
def dig(sallyport, gateway, session):
    def ask(*words, source=SOURCE, status=0):
        address, port = gateway.dns
        return answers(sallyport.execute([*DIG, "-b", source, f"@{address}", "-p", port, *words], status=status).stdout)
    return ask


@each_transport
def test_an_allowed_name_gets_a_stable_address_of_its_own(dig, resolver, transport):
    first, other, again = dig(transport, "api.example.com", "docs.example.com", "API.Example.COM.")
    assert_synthetic(first)
    assert_synthetic(other)
    assert again == first != other
    assert resolver.queries == []


@each_transport
def test_other_types_of_an_allowed_name_are_empty(dig, resolver, transport):
    kinds = ["AAAA", "HTTPS", "TXT", "MX"]
    words = [word for kind in kinds for word in ("api.example.com", kind)]
    assert dig(transport, *words) == [("NOERROR", [])] * len(kinds)
    assert resolver.queries == []


@each_transport
def test_a_denied_name_gets_nxdomain_and_no_query_leaves(dig, sallyport, session, resolver, transport):
    resolver.addresses["other.example.com"] = ["127.0.1.1"]
    names = ["other.example.com", "data.api.example.com", "example.com", "api.example.com.other.example"]
    assert dig(transport, *names, "other.example.com", "TXT") == [("NXDOMAIN", [])] * 5
    sallyport.wait_events({"class_uid": 4003, "action_id": 2, "query.hostname": "data.api.example.com",
                           "actor.session.uid": session["id"]})
    assert resolver.queries == []


@each_transport
def test_an_unknown_source_gets_no_address(dig, transport):
    assert [found for _, found in dig(transport, "+time=1", "api.example.com", source="127.0.0.10", status=None)
            if found] == []
    assert_synthetic(*dig(transport, "api.example.com"))


def test_the_resolver_outlives_broken_queries(dig, gateway, resolver):
    header = bytes.fromhex("123401000001000000000000")
    for packet in (b"", b"\x00", header, header + b"\x3fshort", header + b"\xc0\x0c\x00\x01\x00\x01", b"\xff" * 4000):
        for kind, frame in ((socket.SOCK_DGRAM, b""), (socket.SOCK_STREAM, len(packet).to_bytes(2, "big"))):
            with socket.socket(socket.AF_INET, kind) as sock:
                sock.bind((SOURCE, 0))
                sock.connect(gateway.dns)
                sock.send(frame + packet)
    assert_synthetic(*dig("+notcp", "api.example.com"))
    assert_synthetic(*dig("+tcp", "api.example.com"))
    assert resolver.queries == []


@each_transport
@pytest.mark.parametrize("server", [[], ["@127.0.0.53"]], ids=["default", "the-hosts-resolver"])
def test_inside_run_no_query_leaves(sallyport, standard, each_user, resolver, transport, server):
    resolver.addresses["other.example.com"] = ["127.0.1.1"]
    done = sallyport.run([*DIG, *server, transport, "other.example.com", "api.example.com"])
    denied, allowed = answers(done.stdout)
    assert denied == ("NXDOMAIN", [])
    assert_synthetic(allowed)
    assert resolver.queries == []


def test_inside_run_the_real_look_up_follows_an_allowed_request(sallyport, standard, each_user, origin, resolver):
    sallyport.run(["getent", "hosts", "other.example.com"], status=2)
    sallyport.run(["getent", "hosts", "api.example.com"])
    assert resolver.queries == []
    sallyport.run(["sh", "-c", f"curl -fsS {CURL_BEARER} {API}{OURS}"])
    assert set(resolver.queries) == {"api.example.com"}
    assert origin.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
