"""The servers of a paired run: an origin, and proxies that all set one header, verify the origin and keep a log."""
import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

NAME = "api.example.com"
PATH = "/orgs/acme/x"
REPLY_SIZE = 1024
ORIGIN_PORT = 9443
CIPHER = "TLS_AES_128_GCM_SHA256"
START_TIMEOUT_S = 30


class BenchError(Exception):
    """The run cannot give a figure that means anything."""


@dataclass(frozen=True)
class Proxy:
    name: str
    port: int
    token: str
    pid: int

    def cpu_seconds(self) -> float:
        """User and system time of all its threads. Each proxy is one process."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Rig(ExitStack):
    """The proxies share one core; the origin and the load share another."""

    def __init__(self, folder: Path, program: Path) -> None:
        super().__init__()
        if os.getpid() != 1:
            raise BenchError("start this through bench/run, which gives it namespaces of its own")
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise BenchError("a paired run needs two cores")
        self.load_core, self.proxy_core = cores[0], cores[-1]
        self.folder, self.secret = folder, secrets.token_hex(20)
        self.sallyport_command = [str(program), "--config", str(folder / "config.yaml")]
        self.call("ip", "link", "set", "lo", "up")
        self.call("mount", "--bind", str(self.write("hosts", f"127.0.0.1 localhost {NAME}\n")), "/etc/hosts")
        self.call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                  "-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}", "-keyout", "key.pem",
                  "-out", "cert.pem")

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def call(self, *command: str, stdin: str = "") -> str:
        done = subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True, text=True,
                              timeout=START_TIMEOUT_S)
        if done.returncode != 0:
            raise BenchError(f"{' '.join(command)}: {done.stderr}")
        return done.stdout

    def start(self, core: int, *command: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(["taskset", "-c", str(core), *command], cwd=self.folder, text=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_nginx(self, core: int, port: int, server: str, http: str = "") -> int:
        temporary = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = self.write(f"nginx-{port}.conf", f"""
            daemon off; master_process off; user root root; pid nginx-{port}.pid; error_log stderr;
            events {{ worker_connections 4096; }}
            http {{
              {temporary} {http}
              keepalive_requests 1000000000;
              server {{
                listen 127.0.0.1:{port} ssl;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites {CIPHER};
                {server}
              }}
            }}""")
        process = self.start(core, "nginx", "-e", "stderr", "-p", str(self.folder), "-c", str(config))
        deadline = time.monotonic() + START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return process.pid
            time.sleep(0.05)
        raise BenchError("nginx did not start")

    def origin(self) -> None:
        """It answers 200 only to the real secret, so every counted reply proves a swap."""
        self.start_nginx(self.load_core, ORIGIN_PORT, f"""
            access_log off;
            if ($http_authorization != "Bearer {self.secret}") {{ return 401; }}
            return 200 "{"x" * REPLY_SIZE}";""")

    def nginx(self, name: str, port: int) -> Proxy:
        pool = f"upstream origin {{ server 127.0.0.1:{ORIGIN_PORT}; keepalive 1024; keepalive_requests 1000000000; }}"
        pid = self.start_nginx(self.proxy_core, port, f"""
            access_log access-{port}.log combined buffer=64k;
            location / {{
              proxy_pass https://origin; proxy_http_version 1.1; proxy_buffers 8 64k;
              proxy_set_header Connection ""; proxy_set_header Host {NAME};
              proxy_set_header Authorization "Bearer {self.secret}";
              proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {NAME};
              proxy_ssl_verify on; proxy_ssl_trusted_certificate cert.pem;
            }}""", pool)
        return Proxy(name, port, secrets.token_hex(20), pid)

    def sallyport(self, port: int) -> Proxy:
        self.write("bench.yaml", json.dumps({
            "version": 1, "credentials": {"api": {"secret": "store://api"}},
            "allow": [{"host": NAME, "methods": ["GET"], "paths": ["/orgs/{account}/**"], "accounts": ["acme"],
                       "credential": "api"}]}))
        self.write("config.yaml", json.dumps({
            "version": 1, "policies": ["bench.yaml"], "workers": 1,
            "listen": {"proxy": "127.0.0.1:0", "transparent": f"127.0.0.1:{port}"},
            "upstream": {"ca_files": ["cert.pem"], "connect_to": {f"{NAME}:443": f"127.0.0.1:{ORIGIN_PORT}"}}}))
        self.sallyport_command += ["--state-dir", str(self.folder / "state")]
        self.call(*self.sallyport_command, "secret", "set", "api", stdin=self.secret)
        process = self.start(self.proxy_core, *self.sallyport_command, "serve", "--json")
        if process.stdout is None or not process.stdout.readline():
            raise BenchError("sallyport did not start")
        session = self.call(*self.sallyport_command, "session", "create", "--policy", "bench", "--source", "127.0.0.1",
                            "--json")
        return Proxy("sallyport", port, json.loads(session)["tokens"]["api"], process.pid)

    def journalled_requests(self) -> int:
        with subprocess.Popen([*self.sallyport_command, "audit", "query"], stdout=subprocess.PIPE) as query:
            return sum(PATH.encode() in line for line in query.stdout or [])
