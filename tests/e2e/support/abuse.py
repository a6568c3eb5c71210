"""A gateway with one worker and little memory, and a second session that must keep working on it."""
import contextlib
import functools
import re
import resource
import ssl
from pathlib import Path

import pytest

from . import wire
from .sanitizers import is_sanitized
from .scenario import SECRET

MIB = 1 << 20
# What the gateway may allocate beyond what it has after its first request.
HEADROOM = 64 * MIB

POLICY = """
credentials:
  api: {secret: "store://api"}
allow:
  - {host: api.example.com, paths: /read, json: {/model: small}}
  - {host: api.example.com, paths: /spend, credential: api}
  - {host: api.example.com, paths: "/public/**"}
  - {host: "*.many.example.com"}
  - {host: "http://*.many.example.com"}
  - {host: "tcp://raw.example.com:7000"}
  - {host: neighbour.example.com, credential: api}
limits: {hosts: 100000}
"""


def set_limit(gateway, name, value):
    """Changes a soft limit of the running gateway, as its own user may."""
    if name == "nofile" and is_sanitized(gateway.sallyport.program):
        pytest.skip("UBSan probes an object through a pipe, and with no descriptor left takes it for invalid")
    gateway.sallyport.execute(["prlimit", f"--pid={gateway.process.pid}", f"--{name}={value}:"])


def memory(gateway, kind):
    return int(re.search(kind + r":\s*(\d+) kB", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]) << 10


def cap_memory(gateway):
    """Past the cap an allocation fails, whether or not its pages would be touched."""
    if not is_sanitized(gateway.sallyport.program):
        set_limit(gateway, "data", memory(gateway, "VmData") + HEADROOM)


class Neighbour:
    """Another session. Each check needs a new connection on both sides, a secret and the journal."""
    NAME = "neighbour.example.com"

    def __init__(self, gateway, origin):
        self.gateway, self.origin, self.session = gateway, origin, gateway.session()
        origin.script("/", b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")

    def assert_served(self, connected=None):
        before = len(self.origin.requests)
        link = wire.tunnel(self.gateway, self.session, self.NAME, wire=connected)
        with link.sock:
            reply = link.get("/", wire.bearer(self.session), host=self.NAME)
        assert (reply.status, reply.body) == (200, "ok")
        assert [seen.headers["Authorization"] for seen in self.origin.requests[before:]] == [f"Bearer {SECRET}"]


@pytest.fixture(name="descriptors")
def descriptors_fixture():
    """The gateway's limit on open files. A test sets it by parametrizing this name."""
    return None


@pytest.fixture(name="gateway")
def gateway_fixture(sallyport, limits, descriptors, origins):
    """Takes the place of the usual one. Its `neighbour` is also served before and after each test."""
    sallyport.policy(POLICY)
    sallyport.set_secret("api", SECRET)
    sallyport.config["workers"] = 1
    sallyport.config["listen"].update(transparent="127.0.0.1:0", dns="127.0.0.1:0")
    sallyport.config["limits"].update(limits)
    restrict = descriptors and functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (descriptors,) * 2)
    gateway = sallyport.serve(preexec_fn=restrict)
    gateway.neighbour = Neighbour(gateway, origins(Neighbour.NAME))
    gateway.neighbour.assert_served()
    cap_memory(gateway)
    before = memory(gateway, "VmHWM")
    yield gateway
    assert gateway.process.poll() is None, gateway.log
    # nghttp2 and OpenSSL outlive a failed allocation, so a gateway that is alive may still have met the cap.
    assert is_sanitized(sallyport.program) or memory(gateway, "VmHWM") - before < HEADROOM * 3 // 4
    gateway.neighbour.assert_served()


def pour(sock, block, most=4 * HEADROOM, patience=0.5):
    """Sends the block again and again, and reads nothing. Tells how that ended: "held", "closed" or "taken"."""
    sock.settimeout(patience)
    try:
        for _ in range(most // len(block)):
            sock.sendall(block)
    except TimeoutError:
        return "held"
    except (ConnectionError, ssl.SSLError):
        return "closed"
    return "taken"


def offer(link, raw):
    """Sends what the gateway may well refuse to hear to its end."""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        link.send(raw)
    return link
