"""How far one session's flood moves a quiet session's latency."""
import argparse
import gc
import os
import random
import re
import socket
import statistics
import time
from dataclasses import dataclass, field

from rig import NAME, PATH, BenchError, Proxy
from sessions_site import (BULK_PATH, FORBIDDEN_PATH, ORIGIN_PORTS, PATIENCE_S, QUIET_NAME, TRANSPARENT, Connection,
                           Session, Site, verdict)

TARGET_RATIO = 2.0
QUIET_SOURCE = "127.0.0.2"
MEAN_PAUSE_S = 0.003


@dataclass(frozen=True)
class Flood:
    command: tuple[str, ...]
    path: str = PATH

    def words(self, port: int, bearer: str, seconds: int) -> list[str]:
        return [*self.command, f"--duration={seconds}", "-H", f"Authorization: Bearer {bearer}",
                f"https://{NAME}{'' if port == 443 else f':{port}'}{self.path}"]

    def replies(self, report: str) -> int:
        """Those of the kind that this flood is after."""
        def count(pattern: str) -> int:
            found = re.search(pattern, report)
            return int(found[1]) if found else 0

        refused = count(r"Non-2xx or 3xx responses: (\d+)")
        if self.path == FORBIDDEN_PATH:
            return refused
        return count(r"status codes: (\d+) 2xx") + count(r"(\d+) requests in") - refused


FLOODS = {
    "http1": Flood(("wrk", "-t1", "-c256")),
    "http2": Flood(("h2load", "-c8", "-m100")),
    "connections": Flood(("wrk", "-t1", "-c256", "-H", "Connection: close")),
    "bulk": Flood(("wrk", "-t1", "-c16"), BULK_PATH),
    "refused": Flood(("wrk", "-t1", "-c256"), FORBIDDEN_PATH),
}


@dataclass
class Samples:
    latencies_us: list[float] = field(default_factory=list)
    gateway_busy: list[float] = field(default_factory=list)
    flood_rates: list[float] = field(default_factory=list)

    def percentile(self, rank: int) -> float:
        if len(self.latencies_us) < 2:
            raise BenchError("the quiet session was hardly answered at all")
        return statistics.quantiles(self.latencies_us, n=100, method="inclusive")[rank - 1]


def set_real_time(pid: int) -> bool:
    try:
        os.sched_setscheduler(pid, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    except PermissionError:
        return False
    return True


class Trial:
    def __init__(self, site: Site, options: argparse.Namespace) -> None:
        self.site, self.seconds, self.reconnects = site, int(options.seconds), bool(options.reconnect)
        self.warm_up = int(options.warm_up)
        self.quiet: Session = site.session("--source", QUIET_SOURCE)
        self.loud = site.session("--source", "127.0.0.1")
        self.gateway = Proxy("sallyport", TRANSPARENT[1], self.loud.token, site.gateway.pid)
        self.pauses = random.Random(1)

    def connect(self) -> Connection:
        return self.site.secure(socket.create_connection(TRANSPARENT, PATIENCE_S, (QUIET_SOURCE, 0)))

    def probe(self, connection: Connection, into: Samples) -> None:
        began, cpu = time.monotonic(), self.gateway.cpu_seconds()
        while time.monotonic() < began + self.seconds:
            time.sleep(self.pauses.expovariate(1 / MEAN_PAUSE_S))
            sent = time.perf_counter()
            used = self.connect() if self.reconnects else connection
            used.fetch(self.quiet)
            into.latencies_us.append((time.perf_counter() - sent) * 1e6)
            if self.reconnects:
                used.close()
        into.gateway_busy.append((self.gateway.cpu_seconds() - cpu) / (time.monotonic() - began))

    def measure(self, into: Samples, flood: Flood | None = None, bypass: bool = False) -> None:
        connection = self.connect()
        connection.fetch(self.quiet)
        rig, lasts = self.site.rig, self.warm_up + self.seconds + 1
        port, bearer = (ORIGIN_PORTS[NAME], rig.secret) if bypass else (self.gateway.port, self.loud.token)
        load = rig.start(rig.load_core, *flood.words(port, bearer, lasts)) if flood else None
        time.sleep(self.warm_up if flood else 0)
        self.probe(connection, into)
        connection.close()
        if flood and load:
            report = load.communicate(timeout=PATIENCE_S)[0]
            if load.returncode != 0 or flood.replies(report) == 0:
                raise BenchError(f"the flood was not served:\n{report}")
            into.flood_rates.append(flood.replies(report) / lasts)


def run(site: Site, options: argparse.Namespace) -> bool:
    trial = Trial(site, options)
    real_time = set_real_time(0) and set_real_time(site.origins[QUIET_NAME])
    gc.disable()
    print(f"The quiet session's latency in microseconds; the target is a p99 under {TARGET_RATIO:g} times that",
          "alone." if real_time else "in the control, since real-time priority is not to be had.")
    print(f"{'flood':12}{'replies/s':>10}{'gateway':>8}{'samples':>8}{'alone p50':>10}{'p99':>7}{'control p99':>12}"
          f"{'flooded p50':>12}{'p99':>8}{'/alone':>8}{'/control':>9}")
    all_met = True
    for name in options.flood or FLOODS:
        alone, control, flooded = Samples(), Samples(), Samples()
        for _ in range(options.rounds):
            trial.measure(alone)
            trial.measure(control, FLOODS[name], bypass=True)
            trial.measure(flooded, FLOODS[name])
        to_alone, to_control = (flooded.percentile(99) / base.percentile(99) for base in (alone, control))
        met = (to_alone if real_time else to_control) < TARGET_RATIO
        all_met &= met
        print(f"{name:12}{statistics.mean(flooded.flood_rates):10.0f}{statistics.mean(flooded.gateway_busy):8.0%}"
              f"{len(flooded.latencies_us):8}{alone.percentile(50):10.0f}{alone.percentile(99):7.0f}"
              f"{control.percentile(99):12.0f}{flooded.percentile(50):12.0f}{flooded.percentile(99):8.0f}"
              f"{to_alone:8.2f}{to_control:9.2f}  {verdict(met)}", flush=True)
    return all_met
