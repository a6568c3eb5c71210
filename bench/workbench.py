#!/usr/bin/env python3
"""The time to load a policy of 10,000 rules, and to diff two. The exit status is 1 if a median misses its target."""
import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RULES = 10_000
LOAD_TARGET_S, DIFF_TARGET_S = 1.0, 5.0
PATIENCE_S = 120


def rule(number: int, hosts: int, methods: str) -> str:
    """One in twenty denies, one in twenty names a service, and the rest allow by host, path and account."""
    host = f"h{number % hosts}.example.com"
    if number % 20 == 0:
        return f"{{host: {host}, paths: '/v1/r{number + 1}/*/admin/**'}}"
    if number % 20 == 10:
        return f"{{service: github, accounts: acme/r{number}, credential: api}}"
    return f"{{host: {host}, methods: [{methods}], paths: '/v1/r{number}/{{account}}/**', accounts: [acme, beta]}}"


def policy(hosts: int, methods: str = "GET, POST", widened: int = 0, seed: int = 0) -> str:
    numbers = list(range(RULES))
    random.Random(seed).shuffle(numbers)
    text = {"allow": "", "deny": ""}
    for number in numbers:
        allowed = f"{methods}, PUT" if number < widened else methods
        text["deny" if number % 20 == 0 else "allow"] += f"  - {rule(number, hosts, allowed)}\n"
    return f"credentials: {{api: {{secret: 'store://api'}}}}\nallow:\n{text['allow']}deny:\n{text['deny']}"


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], key: str, expected: object, rounds: int) -> tuple[float, float]:
    """The median wall and CPU seconds of a command, whose JSON must hold `expected` under `key`."""
    walls, cpus = [], []
    for _ in range(rounds):
        wall, cpu = time.monotonic(), cpu_of_children()
        done = subprocess.run([*command, "--json"], capture_output=True, timeout=PATIENCE_S, text=True)
        walls.append(time.monotonic() - wall)
        cpus.append(cpu_of_children() - cpu)
        if not done.stdout or json.loads(done.stdout).get(key) != expected:
            print(f"{command}: expected {key} to be {expected}\n{done.stdout[:400]}{done.stderr[:400]}")
            sys.exit(2)
    return statistics.median(walls), statistics.median(cpus)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(Path(__file__).resolve().parents[1] / "build/sallyport"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old.yaml"), Path(folder, "new.yaml")
        for hosts in (RULES, 1):
            old.write_text(policy(hosts))
            diff = ["diff", str(old), str(new)]
            for name, text, words, key, expected, target in (
                ("load", "", ["test", str(old)], "ok", True, LOAD_TARGET_S),
                ("check", "", ["check", str(old)], "allow_rules", RULES * 19 // 20, DIFF_TARGET_S),
                ("diff, all reworded", policy(hosts, "POST, HEAD, GET", seed=1), diff, "result", "same", DIFF_TARGET_S),
                ("diff, 90 widened", policy(hosts, widened=100, seed=1), diff, "result", "wider", DIFF_TARGET_S),
                ("diff, all widened", policy(hosts, widened=RULES), diff, "result", "wider", DIFF_TARGET_S),
            ):
                new.write_text(text)
                wall, cpu = measure([options.program, "policy", *words], key, expected, options.rounds)
                met = met and wall < target
                shape = "one host" if hosts == 1 else "many hosts"
                print(f"{shape:<12}{name:<20}{wall:5.2f} s  (CPU {cpu:.2f} s, target {target:.0f} s)", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
