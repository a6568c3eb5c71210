"""What the tests of the package and of the containers share: the package itself, and the main job as a script."""
import functools
import os
import subprocess
from pathlib import Path

import pytest

from . import REPOSITORY, need, scenario

CURL = f"curl -sS -w ' %{{http_code}}' {scenario.CURL_BEARER} {scenario.API}"
JOB = f"{CURL}/orgs/acme/x; echo; {CURL}/orgs/other/x"


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_folder():
    """Another build, such as that of a fresh clone, is tested by naming its program."""
    build = Path(os.environ.get("SALLYPORT_TEST_PROGRAM", REPOSITORY / "build/sallyport")).parent
    if not (build / "CPackConfig.cmake").exists():
        pytest.skip(f"{build} is not a build folder")
    return build


@functools.cache
def debian_package(scratch):
    need("dpkg-shlibdeps")
    return Path(output(REPOSITORY / "deploy/make-deb", "--from", build_folder(), scratch / "package").strip())


def assert_job_done(done, origin):
    allowed, refused = done.stdout.split(" 200\n")
    assert refused.endswith(" 403") and "account_not_allowed" in refused
    assert [(each.path, each.headers["Authorization"]) for each in origin.requests] == [
        ("/orgs/acme/x", f"Bearer {scenario.SECRET}")]
    assert scenario.SECRET not in allowed + refused
    origin.requests.clear()
