"""The rows that come from the Google Benchmark cases in bench/micro."""
import argparse
import json

from report import Row, ratio_row
from rig import BenchError, Rig

SECONDS_A_REPETITION = 0.2
MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3}


def cpu_us(rig: Rig, options: argparse.Namespace, pattern: str) -> dict[str, list[float]]:
    """Each matching case's time in each round. The rounds are shuffled together, so that drift favours no case."""
    program = options.micro_program or options.program.with_name("micro_bench")
    if not program.is_file():
        raise BenchError(f"{program} is not built")
    process = rig.start(rig.proxy_core, str(program), f"--benchmark_filter={pattern}", "--benchmark_format=json",
                        f"--benchmark_repetitions={options.rounds}", f"--benchmark_min_time={SECONDS_A_REPETITION}",
                        "--benchmark_enable_random_interleaving=true")
    output = process.communicate()[0]
    if process.returncode != 0 or not output:
        raise BenchError(f"{program} gave no result for {pattern}")
    times: dict[str, list[float]] = {}
    for run in json.loads(output)["benchmarks"]:
        if run.get("error_occurred"):
            raise BenchError(f"{run['name']}: {run['error_message']}")
        if run["run_type"] == "iteration":
            times.setdefault(run["run_name"], []).append(run["cpu_time"] * MICROSECONDS[run["time_unit"]])
    return times


def decision(rig: Rig, options: argparse.Namespace) -> list[Row]:
    times = cpu_us(rig, options, "^decide/")
    rows = []
    for shape, words in (("many_hosts", "many hosts"), ("one_host", "one host")):
        small = times[f"decide/{shape}_same_1000/1000"]
        rows.append(Row(f"A decision, 1,000 rules on {words}", small, "µs", 1))
        for spread, used in (("same_1000", "1,000"), ("uniform", "all")):
            rows.append(ratio_row(f"100,000 rules on {words}, {used} in use", "µs", 2, "1,000 rules",
                                  times[f"decide/{shape}_{spread}/100000"], small))
    return rows


def leaf(rig: Rig, options: argparse.Namespace) -> list[Row]:
    times = cpu_us(rig, options, "^issue_leaf")["issue_leaf"]
    return [Row("Making a host's certificate", [time / 1e3 for time in times], "ms", 1)]
