"""The suite's own footing: other tests conclude from silence at the origin and the resolver."""
import os
import socket

from support.client import last_reply
from support.origin import pattern, sha256_of


def test_the_only_network_is_loopback():
    assert "lo" in [name for _, name in socket.if_nameindex()]
    with open("/proc/net/route") as routes:
        assert routes.readlines()[1:] == []


def test_the_machines_environment_is_gone(sallyport):
    names = {line.partition("=")[0] for line in sallyport.execute(["env"]).stdout.splitlines()}
    assert names == {"PATH", "LANG", "HOME", "USER", "SALLYPORT_CONFIG"}
    assert not [name for name in os.environ if "SSL" in name or "PROXY" in name.upper()]


def test_programs_start_as_the_chosen_user(sallyport, each_user):
    assert sallyport.execute(["id", "-u"]).stdout.strip() == str(each_user.uid)


def test_origin_and_resolver_record_a_direct_client(sallyport, origin, resolver, authority):
    sallyport.write("body", b"".join(pattern(3_000_000)))
    done = sallyport.execute(["curl", "-sSi", "--cacert", authority.file, "-H", "Transfer-Encoding: chunked",
                              "-T", "body", "https://api.example.com/echo"])
    assert last_reply(done.stdout).json()["sha256"] == sha256_of(pattern(3_000_000))
    assert (origin.paths, origin.connections) == (["/echo"], 1)
    assert "api.example.com" in resolver.queries


def test_origin_counts_a_connection_that_sends_no_request(sallyport, origin):
    sallyport.execute(["curl", "-sS", "https://api.example.com/"], status=60)
    assert (origin.requests, origin.connections) == ([], 1)
