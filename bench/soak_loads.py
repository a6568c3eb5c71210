"""The kinds of load in a soak. Each does one round, checks every answer, and says how many things it did."""
import base64
import http.client
import json
import random
import socket
import ssl
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from rig import NAME, BenchError, Rig

PROXY, TRANSPARENT, DNS = ("127.0.0.1", 3128), ("127.0.0.1", 443), ("127.0.0.1", 5353)
RAW_NAME, RAW_PORT = "raw.example.com", 8080
# Few enough that the warm-up fills the caches of names and leaves. Their origin speaks only HTTP/1.1.
NAMES = [f"n{number}.many.example.com" for number in range(50)]
REPLY, BULK_SIZE = b"x" * 1024, 4 << 20
PATIENCE_S = 60


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: expected {wanted!r:.200}, got {found!r:.200}")


def write_policy(rig: Rig, revision: int) -> None:
    draft = rig.write("soak.draft", json.dumps({
        "version": 1, "credentials": {"api": {"secret": "store://api"}},
        "allow": [{"id": f"revision-{revision}", "host": [NAME, "*.many.example.com"], "paths": "/orgs/{account}/**",
                   "accounts": ["acme"], "credential": "api"},
                  {"host": "*.many.example.com", "paths": "/read", "json": {"/model": "small"}, "credential": "api"},
                  {"host": f"tcp://{RAW_NAME}:{RAW_PORT}"}]}))
    draft.replace(rig.folder / "soak.yaml")


class Loads:
    """Its own session is known by the address 127.0.0.1, and ends with `close`."""

    def __init__(self, rig: Rig, control_socket: str) -> None:
        self.rig, self.control_socket = rig, control_socket
        self.session = self.create(source="127.0.0.1", ttl="24h")
        self.tls = ssl.create_default_context(cadata=self.session["ca_pem"])

    def close(self) -> None:
        self.control("DELETE", f"/v1/sessions/{self.session['id']}")

    def kinds(self) -> dict[str, Callable[[], int]]:
        return {"HTTP/1.1 requests": lambda: self.volume("--h1"), "HTTP/2 requests": lambda: self.volume("-m10"),
                "bodies read": self.body, "raw streams": self.raw, "DNS queries": self.dns, "refusals": self.refusals,
                "aborted streams": self.aborts, "sessions": self.churn, "reloads": self.reload}

    def control(self, method: str, path: str, body: object = None) -> Any:
        with closing(http.client.HTTPConnection("sallyport")) as link:
            link.sock = socket.socket(socket.AF_UNIX)
            link.sock.settimeout(PATIENCE_S)
            link.sock.connect(self.control_socket)
            link.request(method, path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
            reply = link.getresponse()
            text = reply.read()
        if reply.status >= 300:
            raise BenchError(f"{method} {path}: {reply.status} {text!r}")
        return json.loads(text or "null")

    def create(self, **members: str) -> Any:
        return self.control("POST", "/v1/sessions", {"policy": "soak", **members})

    @contextmanager
    def tunnel(self, session: Any, name: str, port: int = 443) -> Iterator[http.client.HTTPConnection]:
        login = session["proxy_url"].removeprefix("http://").partition("@")[0]
        link = (http.client.HTTPSConnection(*PROXY, timeout=PATIENCE_S, context=self.tls) if port == 443
                else http.client.HTTPConnection(*PROXY, timeout=PATIENCE_S))
        link.set_tunnel(name, port, {"Proxy-Authorization": "Basic " + base64.b64encode(login.encode()).decode()})
        with closing(link):
            yield link

    @staticmethod
    def bearer(session: Any) -> dict[str, str]:
        return {"Authorization": "Bearer " + session["tokens"]["api"]}

    def ask(self, session: Any, path: str, body: str | None = None) -> tuple[int, bytes]:
        with self.tunnel(session, random.choice(NAMES)) as link:
            link.request("POST" if body else "GET", path, body,
                         {**self.bearer(session), "Content-Type": "application/json"})
            reply = link.getresponse()
            return reply.status, reply.read()

    def h2load(self, path: str, *options: str) -> str:
        header = "Authorization: " + self.bearer(self.session)["Authorization"]
        return subprocess.run(["h2load", "-c4", *options, "-H", header, f"https://{NAME}{path}"], check=True,
                              capture_output=True, text=True, timeout=PATIENCE_S).stdout

    def volume(self, protocol: str) -> int:
        report = self.h2load("/orgs/acme/x", protocol, "-n2000")
        if "status codes: 2000 2xx" not in report:
            raise BenchError(f"h2load {protocol} was not served:\n{report}")
        return 2000

    def body(self) -> int:
        text = json.dumps({"model": "small", "input": "a" * random.randrange(200_000)})
        expect("a body that is read", self.ask(self.session, "/read", text), (200, REPLY))
        return 1

    def raw(self) -> int:
        with self.tunnel(self.session, RAW_NAME, RAW_PORT) as link:
            link.request("GET", "/bulk")
            expect("a raw stream", len(link.getresponse().read()), BULK_SIZE)
        return 1

    def dns(self) -> int:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(PATIENCE_S)
            for name in NAMES:
                for asked, code in ((name, 0), (f"{random.getrandbits(64):x}.example.org", 3)):
                    labels = b"".join(bytes([len(label)]) + label.encode() for label in asked.split("."))
                    sock.sendto(struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1", DNS)
                    expect(asked, sock.recv(512)[3] & 15, code)
        return 2 * len(NAMES)

    def refusals(self) -> int:
        expect("another account", self.ask(self.session, f"/orgs/{random.getrandbits(64):x}/x")[0], 403)
        expect("another model", self.ask(self.session, "/read", '{"model": "large"}')[0], 403)
        cases = [("127.0.0.2", b"CONNECT a.example.org:443 HTTP/1.1\r\nHost: a.example.org\r\n\r\n", b"407"),
                 ("127.0.0.1", b"GET http://a.example.org/ HTTP/1.1\r\nHost: a.example.org\r\n\r\n", b"403"),
                 ("127.0.0.1", b"GET / HTTP/1.1\r\nno field\r\n\r\n", b"400")]
        for source, request, status in cases:
            with socket.create_connection(PROXY, PATIENCE_S, (source, 0)) as sock:
                sock.sendall(request)
                expect(request.decode(), sock.recv(4096)[9:12], status)
        return 2 + len(cases)

    def aborts(self) -> int:
        for name in (NAME, random.choice(NAMES)):
            with self.tunnel(self.session, name) as link:
                link.request("GET", "/orgs/acme/bulk", headers=self.bearer(self.session))
                with link.getresponse() as reply:
                    expect("a download", (reply.status, len(reply.read(1000))), (200, 1000))
            with self.tunnel(self.session, name) as link:
                link.request("PUT", "/orgs/acme/x", bytes(100_000),
                             {**self.bearer(self.session), "Content-Length": str(BULK_SIZE)})
        with socket.create_connection(TRANSPARENT, PATIENCE_S) as sock:
            sock.sendall(b"\x16\x03\x01\x02\x00\x01")
        # HTTP/2 downloads with a window of one byte, which cannot have ended when h2load leaves.
        self.h2load("/orgs/acme/bulk", "-m2", "-w1", "--duration=200ms")
        return 5 + 8

    def churn(self) -> int:
        """One session is revoked in the middle of a download, and one is left to expire."""
        revoked = self.create(tenant=f"{random.getrandbits(64):x}")
        expect("a new session", self.ask(revoked, "/orgs/acme/x"), (200, REPLY))
        with self.tunnel(revoked, NAME) as link:
            link.request("GET", "/orgs/acme/bulk", headers=self.bearer(revoked))
            with link.getresponse():
                self.control("DELETE", f"/v1/sessions/{revoked['id']}")
        self.create(ttl="2s")
        return 2

    def reload(self) -> int:
        write_policy(self.rig, random.getrandbits(32))
        self.control("POST", "/v1/reload")
        return 1
