"""CPU time for each HTTP/1.1 request, Sallyport against nginx, with both on one core and loaded at the same moment."""
import argparse
import json
import signal
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rig import CIPHER, NAME, PATH, REPLY_SIZE, BenchError, Proxy, Rig

HERE = Path(__file__).resolve().parent
TARGET_RATIO = 1.3
SPARE_TIME_S = 300


@dataclass(frozen=True)
class Sample:
    requests: int
    cpu_seconds: float

    @property
    def microseconds(self) -> float:
        return 1e6 * self.cpu_seconds / self.requests


def load_together(rig: Rig, proxies: list[Proxy], seconds: int, connections: int) -> list[Sample]:
    # wrk has no option for ciphers, but its OpenSSL reads this.
    ciphers = rig.write("openssl.cnf", "openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = tls\n"
                                       f"[tls]\nMinProtocol = TLSv1.3\nCiphersuites = {CIPHER}\n")
    before = [proxy.cpu_seconds() for proxy in proxies]
    loads = [rig.start(rig.load_core, "env", f"OPENSSL_CONF={ciphers}", "wrk", "-t1", f"-c{connections}",
                       f"-d{seconds}s", "--timeout", "30s", "-s", str(HERE / "verify.lua"), "-H", f"Host: {NAME}",
                       "-H", f"Authorization: Bearer {proxy.token}", f"https://{NAME}:{proxy.port}{PATH}",
                       "--", str(REPLY_SIZE)) for proxy in proxies]
    outputs = [load.communicate()[0] for load in loads]
    samples = []
    for proxy, start, load, output in zip(proxies, before, loads, outputs):
        totals = json.loads(output.splitlines()[-1]) if load.returncode == 0 else None
        if totals is None or totals["faults"] or not totals["requests"]:
            raise BenchError(f"{proxy.name} did not answer every request rightly:\n{output}")
        samples.append(Sample(totals["requests"], proxy.cpu_seconds() - start))
    return samples


def measure(rig: Rig, options: argparse.Namespace) -> float:
    rig.origin()
    proxies = [rig.nginx("nginx again", 8443) if options.control else rig.sallyport(8443), rig.nginx("nginx", 8444)]
    answered = load_together(rig, proxies, 1, options.connections)[0].requests  # Warms caches; not measured.
    ratios = []
    for number in range(1, options.rounds + 1):
        ours, theirs = load_together(rig, proxies, options.seconds, options.connections)
        answered += ours.requests
        ratios.append(ours.microseconds / theirs.microseconds)
        figures = (f"{proxy.name} {sample.microseconds:.1f} us x {sample.requests}"
                   for proxy, sample in zip(proxies, (ours, theirs)))
        print(f"round {number}: {', '.join(figures)}, ratio {ratios[-1]:.2f}", flush=True)
    if not options.control and (journalled := rig.journalled_requests()) < answered:
        raise BenchError(f"{answered} requests were answered, and the journal has {journalled}")
    ratio = statistics.median(ratios)
    print(f"{proxies[0].name}: {ratio:.2f} x nginx's CPU for each HTTP/1.1 request "
          f"(median; from {min(ratios):.2f} to {max(ratios):.2f}; the target is at most {TARGET_RATIO})")
    return ratio


def give_up(number: int, _frame: object) -> NoReturn:
    raise BenchError(f"stopped by {signal.Signals(number).name}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 21), default=5, metavar="1..20")
    parser.add_argument("--seconds", type=int, choices=range(1, 31), default=3, metavar="1..30", help="of each round")
    parser.add_argument("--connections", type=int, choices=range(1, 1001), default=32, metavar="1..1000")
    parser.add_argument("--control", action="store_true", help="pair nginx with itself, to see the method's noise")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build/sallyport")
    options = parser.parse_args()
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, give_up)
    signal.alarm(options.rounds * options.seconds + SPARE_TIME_S)
    try:
        with tempfile.TemporaryDirectory() as folder, Rig(Path(folder), options.program.resolve()) as rig:
            ratio = measure(rig, options)
    except BenchError as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
    return 0 if ratio <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
