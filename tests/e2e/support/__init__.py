"""What the end-to-end tests share. The fixtures that hand these out are in conftest.py."""
import os
import shutil
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
# The bound on every wait. It only ends a test that hangs, so it allows for a very busy machine.
PATIENCE = 60
# Debian's Python, which has Debian's packages and is visible inside a sandbox.
PYTHON = "/usr/bin/python3"


def wait_for(probe, what):
    """Returns the first true value of probe(). `what` is text, or a function that gives it, for the failure."""
    deadline = time.monotonic() + PATIENCE / 3
    while True:
        value = probe()
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.02)


def need(program):
    """The path of a program. Without it the test is skipped, or fails under CI=true."""
    found = shutil.which(program, path=os.environ.get("SALLYPORT_TEST_TOOLS", "") + ":" + os.environ["PATH"])
    if found:
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")
