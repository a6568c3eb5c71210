"""Faults put into the program by a preloaded library: a clock that jumps, and a kill at each step of a write."""
import itertools
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from . import PATIENCE, need
from .sanitizers import is_sanitized

HOUR, DAY = 3600, 86400


def preloading(sallyport, env, library):
    if is_sanitized(sallyport.program):
        pytest.skip("a sanitizer must be the first library to be loaded")
    return {**env, "LD_PRELOAD": f"{library} {env.get('LD_PRELOAD', '')}"}


class Clock:
    """The time of day for a process started with `env`. As on a real machine, the monotonic clock is not moved."""

    def __init__(self, sallyport):
        need("faketime")
        [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.file = sallyport.folder / "clock"
        self.set(0)
        self.env = {**preloading(sallyport, sallyport.env, library), "FAKETIME_TIMESTAMP_FILE": str(self.file),
                    "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1",
                    "FAKETIME_FORCE_MONOTONIC_FIX": "0"}

    def set(self, seconds_ahead):
        draft = self.file.with_suffix(".draft")
        draft.write_text(f"{seconds_ahead:+.0f}\n")
        draft.replace(self.file)


@pytest.fixture(name="clock")
def clock_fixture(sallyport):
    return Clock(sallyport)


@pytest.fixture(name="kills")
def kills_fixture(sallyport, scratch):
    """`for _ in kills(under, act)` runs the loop's body after a kill at each step of changing the files `under`.

    Each round starts from the state folder as it was. act(env) runs the program, and gives its process.
    """
    library = scratch / "kill_at.so"
    if not library.exists():
        source = Path(__file__).with_name("kill_at.c")
        subprocess.run([need("cc"), "-shared", "-fPIC", "-o", library, source], check=True)

    def each(under, act, env=None, stride=1):
        saved = sallyport.folder / "saved-state"
        sallyport.state.mkdir(0o700, exist_ok=True)
        shutil.copytree(sallyport.state, saved, ignore=shutil.ignore_patterns("*.sock"))
        env = {**preloading(sallyport, env or sallyport.env, library), "KILL_UNDER": str(sallyport.state / under)}
        for step in itertools.count(1, stride):
            shutil.rmtree(sallyport.state)
            sallyport.own(shutil.copytree(saved, sallyport.state))
            status = act({**env, "KILL_AT": str(step)}).wait(PATIENCE)
            if status != -signal.SIGKILL:
                break
            print("killed at step", step)
            yield
        assert status == 0 and step > 2, "no write was seen"
    return each
