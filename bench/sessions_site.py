"""What the benchmarks of sessions share: a gateway with one worker, its origins, and a small HTTP/1.1 client."""
import json
import os
import socket
import ssl
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import NAME, PATH, BenchError, Rig

# Floods go to NAME, which the rig's /etc/hosts gives to wrk and h2load. All else goes to an origin of its own.
QUIET_NAME = "quiet.example.com"
ORIGIN_PORTS = {NAME: 9443, QUIET_NAME: 9444}
PROXY = ("127.0.0.1", 3128)
TRANSPARENT = ("127.0.0.1", 443)
REPLY = b"x" * 1024
BULK_PATH = "/orgs/acme/bulk"
BULK_SIZE = 4 << 20
FORBIDDEN_PATH = "/orgs/other/x"
PATIENCE_S = 60


@dataclass(frozen=True)
class Session:
    id: str
    token: str
    proxy_url: str

    @staticmethod
    def parse(reply: str | bytes) -> "Session":
        made = json.loads(reply)
        return Session(made["id"], made["tokens"]["api"], made["proxy_url"])


class Connection:
    """http.client would take longer over a reply than the gateway does."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock, self.reader = sock, sock.makefile("rb")

    def exchange(self, request: bytes, expected: int) -> bytes:
        self.sock.sendall(request)
        status, length = self.reader.readline(), 0
        while line := self.reader.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        body = self.reader.read(length)
        if not status.startswith(b"HTTP/1.1 %d" % expected):
            raise BenchError(f"expected {expected}, got {status!r} {body[:300]!r}")
        return body

    def fetch(self, session: Session) -> None:
        """The origin answers only the real secret, so the right reply proves a swap."""
        request = f"GET {PATH} HTTP/1.1\r\nHost: {QUIET_NAME}\r\nAuthorization: Bearer {session.token}\r\n\r\n"
        if self.exchange(request.encode(), 200) != REPLY:
            raise BenchError("a reply was not the origin's")

    def close(self) -> None:
        self.reader.close()
        self.sock.close()


class Site:
    """The gateway has one core, and everything else another."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.state = rig, rig.folder / "state"
        os.sched_setaffinity(0, {rig.load_core})
        self.command = [*rig.sallyport_command, "--state-dir", str(self.state)]
        rig.call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
                 "/CN=origins", "-addext", f"subjectAltName=DNS:{NAME},DNS:{QUIET_NAME}", "-keyout", "origins.key",
                 "-out", "origins.pem")
        (rig.folder / "bulk").write_bytes(os.urandom(BULK_SIZE))
        self.origins = {name: self.start_origin(port) for name, port in ORIGIN_PORTS.items()}
        rig.write("sandbox.yaml", json.dumps({
            "version": 1, "params": {"org": {"default": "acme"}},
            "credentials": {"api": {"secret": "store://api", "env": "API_KEY"}},
            "allow": {"host": list(ORIGIN_PORTS), "paths": "/orgs/{account}/**", "accounts": ["${org}"],
                      "credential": "api"}}))
        routes = {f"{name}:443": f"127.0.0.1:{port}" for name, port in ORIGIN_PORTS.items()}
        rig.write("config.yaml", json.dumps({
            "version": 1, "policies": ["sandbox.yaml"], "workers": 1,
            "listen": {"proxy": "%s:%d" % PROXY, "transparent": "%s:%d" % TRANSPARENT},
            "upstream": {"ca_files": ["origins.pem"], "connect_to": routes}}))
        rig.call(*self.command, "secret", "set", "api", stdin=rig.secret)
        self.gateway = self.start_gateway()
        self.ca_file = self.state / "trust/ca.pem"
        self.tls = ssl.create_default_context(cafile=self.ca_file)

    def start_origin(self, port: int) -> int:
        folders = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = self.rig.write(f"origin-{port}.conf", f"""
            daemon off; master_process off; user root root; pid origin-{port}.pid; error_log stderr;
            events {{ worker_connections 16384; }}
            http {{
              {folders} access_log off; keepalive_requests 1000000000; ssl_protocols TLSv1.3;
              server {{
                listen 127.0.0.1:{port} ssl http2 backlog=4096;
                ssl_certificate origins.pem; ssl_certificate_key origins.key;
                if ($http_authorization != "Bearer {self.rig.secret}") {{ return 401; }}
                location = {PATH} {{ return 200 "{REPLY.decode()}"; }}
                location = {BULK_PATH} {{ alias {self.rig.folder}/bulk; }}
                location / {{ return 404; }}
              }}
            }}""")
        process = self.rig.start(self.rig.load_core, "nginx", "-e", "stderr", "-p", str(self.rig.folder), "-c",
                                 str(config))
        deadline = time.monotonic() + PATIENCE_S
        while not (self.rig.folder / f"origin-{port}.pid").exists():
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchError("nginx did not start")
            time.sleep(0.02)
        return process.pid

    def start_gateway(self) -> "subprocess.Popen[str]":
        process = self.rig.start(self.rig.proxy_core, *self.rig.same_tls, *self.command, "serve", "--json")
        if process.stdout is None or not process.stdout.readline():
            raise BenchError("sallyport did not start")
        return process

    def session(self, *flags: str) -> Session:
        return Session.parse(self.rig.call(*self.command, "session", "create", "--policy", "sandbox", "--json", *flags))

    def control(self) -> Connection:
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE_S)
        sock.connect(str(self.state / "admin.sock"))
        return Connection(sock)

    def live_sessions(self) -> list[dict[str, Any]]:
        return list(json.loads(self.rig.call(*self.command, "session", "list", "--json")))

    def secure(self, sock: socket.socket) -> Connection:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Connection(self.tls.wrap_socket(sock, server_hostname=QUIET_NAME))

    def resident_kib(self) -> int:
        status = Path(f"/proc/{self.gateway.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0])


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
