"""Loads that work on several proxies at the same moment, check the replies, and give each round's CPU time."""
import json
import re
import signal
import subprocess
import sys
import time
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from client import dns_answer_size
from peers import program
from rig import CIPHER, GROUP, NAME, PATH, REPLY, START_TIMEOUT_S, BenchError, Proxy, Rig
from rules import HOSTS, RAW_TARGET

HERE = Path(__file__).resolve().parent
TRANSFER = (sys.executable, "-B", str(HERE / "transfer.py"))
WARM_UP_S, HTTP2_WARM_UP_S = 0.5, 2
HTTP2_CONNECTIONS = HTTP2_STREAMS = 16


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int
    connections: int


@dataclass(frozen=True)
class Outcome:
    """What one proxy did under a load."""
    costs: list[float]  # For each round, CPU seconds for a unit of work: a request, a query or a byte.
    exchanges: int  # How many its log must hold.


Load = Callable[[Rig, list[Proxy], Plan], list[Outcome]]


def cost(proxy: Proxy, cpu_seconds: float, work: int) -> float:
    if work <= 0:
        raise BenchError(f"{proxy.name} did no work in a round")
    return cpu_seconds / work


def costs(proxy: Proxy, readings: Sequence[tuple[float, int]]) -> list[float]:
    """Each round's cost, from the running totals of CPU seconds and of work."""
    return [cost(proxy, end[0] - start[0], end[1] - start[1]) for start, end in zip(readings, readings[1:])]


def output_of(proxy: Proxy, load: "subprocess.Popen[str]", patience: int) -> str:
    output = load.communicate(timeout=patience)[0]
    if load.returncode != 0:
        raise BenchError(f"the load on {proxy.name} failed:\n{output}")
    return output


def continuous(rig: Rig, proxies: list[Proxy], plan: Plan, warm_work: int,
               command: Callable[[Proxy, str], list[str]]) -> list[Outcome]:
    """One generator for each proxy runs through all rounds and counts its work in a file, so no round pays for
    opening connections."""
    counters = [rig.write(f"{proxy.port}.count", "\0" * 8) for proxy in proxies]
    loads = [rig.start(rig.load_core, *rig.same_tls, *command(proxy, str(counter)))
             for proxy, counter in zip(proxies, counters)]

    def read() -> list[tuple[float, int]]:
        return [(proxy.cpu_seconds(), int.from_bytes(counter.read_bytes(), sys.byteorder))
                for proxy, counter in zip(proxies, counters)]

    deadline = time.monotonic() + START_TIMEOUT_S
    while any(work < warm_work for _, work in read()) and all(load.poll() is None for load in loads):
        if time.monotonic() > deadline:
            raise BenchError("a proxy does not answer its load")
        time.sleep(0.1)
    time.sleep(WARM_UP_S)
    readings = [read()]
    for _ in range(plan.rounds):
        time.sleep(plan.seconds)
        readings.append(read())
    for load in loads:
        load.send_signal(signal.SIGINT)
    outcomes = []
    for proxy, load, own in zip(proxies, loads, zip(*readings)):
        output = output_of(proxy, load, START_TIMEOUT_S)
        totals = json.loads(output.splitlines()[-1])
        if totals["faults"]:
            raise BenchError(f"{proxy.name} did not answer every request rightly:\n{output}")
        outcomes.append(Outcome(costs(proxy, own), totals["requests"]))
    return outcomes


def repeated(rig: Rig, proxies: list[Proxy], plan: Plan, command: Callable[[Proxy, float], list[str]],
             count: Callable[[Proxy, str], int]) -> list[Outcome]:
    """For generators that report only at their end: each round starts them anew, and the first only warms up."""
    rounds = []
    for seconds in [WARM_UP_S] + [plan.seconds] * plan.rounds:
        before = [proxy.cpu_seconds() for proxy in proxies]
        loads = [rig.start(rig.load_core, *command(proxy, seconds)) for proxy in proxies]
        work = [count(proxy, output_of(proxy, load, plan.seconds + START_TIMEOUT_S))
                for proxy, load in zip(proxies, loads)]
        rounds.append([(proxy.cpu_seconds() - start, done) for proxy, start, done in zip(proxies, before, work)])
    return [Outcome([cost(proxy, *sample) for sample in own[1:]], sum(done for _, done in own))
            for proxy, own in zip(proxies, zip(*rounds))]


def authorization(proxy: Proxy) -> list[str]:
    return ["-H", f"Authorization: Bearer {proxy.token}"] if proxy.token else []


def http1(rig: Rig, proxies: list[Proxy], plan: Plan, *options: str) -> list[Outcome]:
    return continuous(rig, proxies, plan, 4 * plan.connections, lambda proxy, counter: [
        "wrk", "-t1", f"-c{plan.connections}", "-d1h", "--timeout", "30s", "-s", str(HERE / "verify.lua"), *options,
        "-H", f"Host: {NAME}", *authorization(proxy), f"https://{NAME}:{proxy.port}{PATH}", "--", "reply", counter])


def new_connections(rig: Rig, proxies: list[Proxy], plan: Plan) -> list[Outcome]:
    return http1(rig, proxies, plan, "-H", "Connection: close")


def numbers(proxy: Proxy, pattern: str, output: str) -> list[int]:
    if not (found := re.search(pattern, output, re.DOTALL)):
        raise BenchError(f"{proxy.name} did not answer everything rightly:\n{output}")
    return [int(number) for number in found.groups()]


def http2_ends(proxy: Proxy, output: str, log: Path) -> list[float]:
    """When each of h2load's requests ended, in order."""
    done, data = numbers(proxy, r"Application protocol: h2\n.* (\d+) succeeded, 0 failed, 0 errored, 0 timeout"
                                r".* 0 3xx, 0 4xx, 0 5xx.*\((\d+)\) data", output)
    if not 0 <= data - done * len(REPLY) <= HTTP2_CONNECTIONS * HTTP2_STREAMS * len(REPLY):
        raise BenchError(f"{proxy.name} sent {data} bytes in {done} replies")
    lines = map(str.split, log.read_text().splitlines())
    return sorted((int(start) + int(taken)) / 1e6 for start, status, taken in lines if status == "200")


def http2(rig: Rig, proxies: list[Proxy], plan: Plan) -> list[Outcome]:
    """One h2load for each proxy runs through all rounds, since the streams that it abandons cost a proxy its
    connections to the origin. It shows statuses and sizes but no bodies, so curl compares one."""
    for proxy in proxies:
        if rig.call("curl", "-q", "--silent", "--show-error", "--insecure", "--noproxy", "*", "--http2", "--connect-to",
                    f"::127.0.0.1:{proxy.port}", *authorization(proxy), f"https://{NAME}{PATH}") != REPLY.decode():
            raise BenchError(f"{proxy.name} gave a wrong reply over HTTP/2")
    logs = [rig.write(f"{proxy.port}.requests", "") for proxy in proxies]
    loads = [rig.start(
        rig.load_core, "h2load", f"-c{HTTP2_CONNECTIONS}", f"-m{HTTP2_STREAMS}", f"--log-file={log}",
        f"--duration={HTTP2_WARM_UP_S + plan.rounds * plan.seconds + 1}", f"--tls13-ciphers={CIPHER}",
        f"--groups={GROUP}", f"--connect-to=127.0.0.1:{proxy.port}", *authorization(proxy), f"https://{NAME}{PATH}")
        for proxy, log in zip(proxies, logs)]
    readings = []
    for seconds in [HTTP2_WARM_UP_S] + [plan.seconds] * plan.rounds:
        time.sleep(seconds)
        readings.append([(proxy.cpu_seconds(), time.time()) for proxy in proxies])
    if any(load.poll() is not None for load in loads):
        raise BenchError("h2load ended before the last round did")
    outcomes = []
    for proxy, load, log, own in zip(proxies, loads, logs, zip(*readings)):
        ends = http2_ends(proxy, output_of(proxy, load, START_TIMEOUT_S), log)
        outcomes.append(Outcome(costs(proxy, [(cpu, bisect(ends, moment)) for cpu, moment in own]), len(ends)))
    return outcomes


def transfer(kind: str) -> Load:
    def command(proxy: Proxy, counter: str) -> list[str]:
        if kind == "raw" and proxy.connect_port:
            return [*TRANSFER, kind, str(proxy.connect_port), "", counter, RAW_TARGET]
        return [*TRANSFER, kind, str(proxy.port), "" if kind == "raw" else proxy.token, counter]
    return lambda rig, proxies, plan: continuous(rig, proxies, plan, 1, command)


def dns(rig: Rig, proxies: list[Proxy], plan: Plan) -> list[Outcome]:
    """Every name has the same length, so every right answer has the same size."""
    def count(proxy: Proxy, output: str) -> int:
        done, right, size = numbers(proxy, r"completed: +(\d+) .*lost: +0 .*NOERROR (\d+) .*response (\d+)", output)
        if right != done or size != sizes[proxy.port]:
            raise BenchError(f"{proxy.name} did not answer every query rightly:\n{output}")
        return done

    sizes = {proxy.port: dns_answer_size(proxy, HOSTS[0]) for proxy in proxies}
    queries = rig.write("queries", "".join(f"{host} A\n" for host in HOSTS))
    return repeated(rig, proxies, plan, lambda proxy, seconds: [
        *program("dnsperf"), "-s", "127.0.0.1", "-p", str(proxy.dns_port), "-d", str(queries), "-l", str(seconds),
        "-q", "64"], count)
