"""Mixed load on one gateway for a long time. It fails if memory, descriptors or threads end above where they began.

Both counts are taken at rest, with no session left: the first after a warm-up under the same load, which fills the
caches and the allocator's pools.
"""
import argparse
import json
import os
import re
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rig import NAME, BenchError, Rig, program_of
from soak_loads import BULK_SIZE, DNS, PATIENCE_S, PROXY, RAW_PORT, REPLY, TRANSPARENT, Loads, write_policy

ORIGIN, RESOLVER = "127.0.1.1", ("127.0.0.53", 53)
# The allocator keeps freed pages that lie between used ones, so resident memory is never exactly the same twice.
MEMORY_SLACK_KIB = 4096
PAUSE_S, REST_S, REPORT_EVERY_S = 0.02, 10, 60


@dataclass(frozen=True)
class Use:
    memory_kib: int
    descriptors: int
    threads: int

    @staticmethod
    def of(pid: int) -> "Use":
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        return Use(int(status["RssAnon"]) + int(status["VmSwap"]), len(os.listdir(f"/proc/{pid}/fd")),
                   int(status["Threads"]))

    def __str__(self) -> str:
        return f"{self.memory_kib} KiB of anonymous memory, {self.descriptors} descriptors, {self.threads} threads"

    def growth_from(self, start: "Use") -> list[str]:
        grown = {"memory": self.memory_kib > start.memory_kib + MEMORY_SLACK_KIB,
                 "descriptors": self.descriptors > start.descriptors, "threads": self.threads > start.threads}
        return [name for name in grown if grown[name]]


def answer_names(sock: socket.socket) -> None:
    """Every name has the origin's address, for one second."""
    record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(ORIGIN)
    while True:
        query, peer = sock.recvfrom(512)
        question = query[12:query.index(b"\0", 12) + 5]
        wants_ipv4 = question.endswith(b"\0\1\0\1")
        head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, wants_ipv4, 0, 0, 0, 0])
        sock.sendto(head + question + record * wants_ipv4, peer)


def start_origins(rig: Rig) -> None:
    """They answer only the real secret, so every good reply proves a swap."""
    rig.call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
             "/CN=origins", "-addext", f"subjectAltName=DNS:{NAME},DNS:*.many.example.com", "-keyout", "origins.key",
             "-out", "origins.pem")
    (rig.folder / "bulk").write_bytes(os.urandom(BULK_SIZE))
    temporary = " ".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = rig.write("origins.conf", f"""
        daemon off; master_process off; user root root; pid origins.pid; error_log stderr crit;
        events {{ worker_connections 4096; }}
        http {{
          {temporary} access_log off; client_max_body_size 0; root {rig.folder};
          ssl_certificate origins.pem; ssl_certificate_key origins.key; ssl_protocols TLSv1.3;
          server {{ listen {ORIGIN}:{RAW_PORT}; }}
          server {{
            listen {ORIGIN}:443 ssl; listen {ORIGIN}:8443 ssl http2;
            if ($http_authorization != "Bearer {rig.secret}") {{ return 401; }}
            location = /orgs/acme/bulk {{ try_files /bulk =404; }}
            location / {{ return 200 "{REPLY.decode()}"; }}
          }}
        }}""")
    rig.start(rig.load_core, "nginx", "-e", "stderr", "-p", str(rig.folder), "-c", str(config))
    deadline = time.monotonic() + PATIENCE_S
    while not (rig.folder / "origins.pid").exists():
        if time.monotonic() > deadline:
            raise BenchError("nginx did not start")
        time.sleep(0.05)
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(RESOLVER)
    threading.Thread(target=answer_names, args=[resolver], daemon=True).start()


class Gateway:
    """Two workers, an exporter, and retention, which also keeps the journal from filling the disk."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.command = rig, [*rig.sallyport_command, "--state-dir", str(rig.folder / "state")]
        write_policy(rig, 0)
        rig.write("config.yaml", json.dumps({
            "version": 1, "policies": ["soak.yaml"], "workers": 2,
            "listen": {"proxy": "%s:%d" % PROXY, "transparent": "%s:%d" % TRANSPARENT, "dns": "%s:%d" % DNS},
            "audit": {"export": [{"type": "stdout"}], "retention": {"max_size": "128MiB"}},
            "upstream": {"ca_files": ["origins.pem"], "resolvers": ["%s:%d" % RESOLVER], "private_networks": [ORIGIN],
                         "connect_to": {f"{NAME}:443": f"{ORIGIN}:8443"}}}))
        rig.call(*self.command, "secret", "set", "api", stdin=rig.secret)
        self.process = rig.start(rig.proxy_core, "sh", "-c", 'exec "$@" 2>gateway.log', "sh", *self.command, "serve",
                                 "--json")
        if self.process.stdout is None or not (ready := self.process.stdout.readline()):
            raise BenchError("sallyport did not start")
        self.control_socket = json.loads(ready)["control"]
        threading.Thread(target=deque, args=[self.process.stdout, 0], daemon=True).start()

    def load(self, seconds: float) -> Counter[str]:
        done, over, began = Counter[str](), threading.Event(), time.monotonic()

        def repeat(name: str, one_round: Callable[[], int]) -> None:
            while not over.wait(PAUSE_S):
                done[name] += one_round()

        with closing(Loads(self.rig, self.control_socket)) as loads, ThreadPoolExecutor(len(loads.kinds())) as pool:
            running = [pool.submit(repeat, *kind) for kind in loads.kinds().items()]
            try:
                while (left := began + seconds - time.monotonic()) > 0:
                    if wait(running, min(left, REPORT_EVERY_S), FIRST_EXCEPTION).done:
                        break
                    print(f"  after {time.monotonic() - began:.0f} s, under load: {Use.of(self.process.pid)}")
            finally:
                over.set()
            for each in running:
                each.result()
        if idle := loads.kinds().keys() - done.keys():
            raise BenchError(f"too short for one round of {', '.join(idle)}")
        return done

    def at_rest(self) -> Use:
        """The least of several samples, since housekeeping opens a file now and then."""
        time.sleep(REST_S)
        samples = []
        for _ in range(10):
            samples.append(Use.of(self.process.pid))
            time.sleep(0.13)
        return min(samples, key=lambda use: (use.descriptors, use.threads, use.memory_kib))


def soak(rig: Rig, seconds: int, warm_up: int) -> bool:
    start_origins(rig)
    gateway = Gateway(rig)
    os.sched_setaffinity(0, {rig.load_core})
    print(f"warm-up of {warm_up} s")
    gateway.load(warm_up)
    start = gateway.at_rest()
    print(f"start: {start}")
    done = gateway.load(seconds)
    end = gateway.at_rest()
    print(f"end:   {end}\nin {seconds} s: " + ", ".join(f"{count:,} {name}" for name, count in done.most_common()))
    gateway.process.terminate()
    if gateway.process.wait(PATIENCE_S) != 0:
        raise BenchError(f"the gateway ended with status {gateway.process.returncode}")
    rig.call(*gateway.command, "audit", "verify")
    grown = end.growth_from(start)
    print(f"FAILED: {' and '.join(grown)} grew" if grown
          else f"passed: no more descriptors or threads, and memory within {MEMORY_SLACK_KIB} KiB of the start")
    return not grown


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run --soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="how long the load lasts (default 600)")
    parser.add_argument("--warm-up", type=int, default=60, metavar="SECONDS",
                        help="before the first count (default 60)")
    parser.add_argument("--program", type=Path, help="in place of build/sallyport")
    options = parser.parse_args()
    if min(options.seconds, options.warm_up) < 1:
        parser.error("--seconds and --warm-up are at least 1")
    with tempfile.TemporaryDirectory(prefix="sallyport-soak-") as folder:
        try:
            with Rig(Path(folder), program_of(options.program)) as rig:
                passed = soak(rig, options.seconds, options.warm_up)
        except (BenchError, OSError) as error:
            log = Path(folder, "gateway.log")
            print(log.read_text()[-500:] if log.exists() else "", f"bench: {error}", sep="", file=sys.stderr)
            return 2
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
