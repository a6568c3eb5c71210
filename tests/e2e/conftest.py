"""The fixtures of the end-to-end suite, which drives the built program with real clients in a closed network."""
import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import REPOSITORY, isolation, sanitizers, scenario, wire  # noqa: E402
from support.authority import Authority  # noqa: E402
from support.client import Client  # noqa: E402
from support.leaks import find_leaks  # noqa: E402
from support.origin import Origin  # noqa: E402
from support.program import Sallyport  # noqa: E402
from support.resolver import Resolver  # noqa: E402

SCRATCH = pytest.StashKey[Path]()


def pytest_addoption(parser):
    parser.addoption("--shard", metavar="K/N", help="run only every Nth test, from the Kth on")


def pytest_collection_modifyitems(config, items):
    if config.getoption("shard"):
        first, count = map(int, config.getoption("shard").split("/"))
        items[:] = items[first - 1::count]


def pytest_configure(config):
    # Not pytest's own temporary folder: another user must reach this one, and a Unix socket's path must be short.
    os.umask(0o022)
    folder = config.stash[SCRATCH] = Path(tempfile.mkdtemp(prefix="sallyport-e2e-", dir="/tmp"))
    folder.chmod(0o755)
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    try:
        isolation.enter(folder)
    except OSError as error:
        raise pytest.UsageError(f"cannot make the suite's network namespace ({error}); run it as root")


@pytest.fixture(scope="session")
def scratch(pytestconfig):
    return pytestconfig.stash[SCRATCH]


@pytest.fixture(scope="session")
def program(scratch):
    """A copy of the program that every user can run, and that a build in progress cannot change."""
    built = Path(os.environ.get("SALLYPORT_TEST_PROGRAM", REPOSITORY / "build/sallyport"))
    if not built.exists():
        pytest.exit(f"{built} is not built; tests/run builds it", 2)
    (scratch / "bin").mkdir()
    copy = Path(shutil.copyfile(built, scratch / "bin/sallyport"))
    copy.chmod(0o755)
    if sanitizers.is_sanitized(copy):
        sanitizers.direct_reports(copy, scratch / "reports")
    yield copy
    sanitizers.fail_on_reports(scratch / "reports")


@pytest.fixture(autouse=True)
def no_sanitizer_reports(scratch):
    yield
    sanitizers.fail_on_reports(scratch / "reports")


@pytest.fixture(scope="session")
def authority(scratch):
    """The CA of the origins, which the gateway trusts and its clients do not."""
    return Authority(scratch / "authority")


@pytest.fixture
def folder(scratch):
    """An empty folder that every user can read."""
    path = Path(tempfile.mkdtemp(dir=scratch))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def resolver():
    server = Resolver()
    yield server
    server.stop()


@pytest.fixture
def address_of(resolver):
    """address_of(name) gives a name an address of its own that rules may reach, for a server to listen on."""
    numbers = itertools.count(1)

    def assign(name):
        if name not in resolver.addresses:
            resolver.addresses[name] = [f"127.0.1.{next(numbers)}"]
        return resolver.addresses[name][0]
    return assign


@pytest.fixture
def origins(authority, address_of):
    """origins(name) starts an origin on port 443, or on 80 with tls=False. `context` replaces its certificate."""
    started = []

    def start(name, tls=True, port=None, context=None):
        context = context or (authority.server_context(name) if tls else None)
        started.append(Origin(address_of(name), port or (443 if tls else 80), context))
        return started[-1]
    yield start
    for server in started:
        server.stop()


@pytest.fixture
def origin(origins):
    """https://api.example.com"""
    return origins("api.example.com")


@pytest.fixture
def user(request):
    """Who starts the program: an ordinary user, or in a test that names `each_user`, root too."""
    return request.getfixturevalue("each_user") if "each_user" in request.fixturenames else isolation.ORDINARY


@pytest.fixture(params=[isolation.ORDINARY, isolation.ROOT], ids=["user", "root"])
def each_user(request):
    if request.param.uid == 0 and os.getuid() != 0:
        pytest.skip("the suite is not run by root")
    return request.param


@pytest.fixture
def sallyport(program, folder, user, authority, resolver):
    driver = Sallyport(program, folder / "sallyport", user, authority.file)
    yield driver
    try:
        leaks = find_leaks(driver, {scenario.SECRET, *driver.secrets})
    finally:
        driver.close()
    for log in sorted(driver.folder.glob("serve-*.log")):
        print(log.read_text(errors="replace"))
    assert leaks == [], "a secret is in the clear"


@pytest.fixture(params=["run", "proxy"])
def client(request, sallyport):
    """Runs the test twice: with its commands inside `run`, and with them using the explicit proxy."""
    behind = Client(sallyport, request.param)
    yield behind
    if behind.gateway and behind.gateway.process.returncode is None:
        assert behind.gateway.process.poll() is None, "the gateway died"


@pytest.fixture
def standard(sallyport):
    """Puts the policy and the secret of support/scenario.py in place."""
    sallyport.policy(scenario.POLICY)
    sallyport.set_secret("api", scenario.SECRET)


@pytest.fixture(params=["curl", "python"])
def fetch(request, client):
    """scenario.send, with each of the two tools, each way."""
    return functools.partial(scenario.send, client, request.param)


@pytest.fixture
def limits():
    """The `limits` of the `gateway` fixture's configuration. A test sets them by parametrizing this name."""
    return {}


@pytest.fixture
def gateway(sallyport, standard, limits):
    """`serve` with the standard policy and every listener."""
    sallyport.config["listen"].update(transparent="127.0.0.1:0", dns="127.0.0.1:0")
    sallyport.config["limits"].update(limits)
    return sallyport.serve()


@pytest.fixture
def session(gateway):
    """A session of `gateway`, known by its login and by the address wire.SOURCE."""
    return gateway.session("--source", wire.SOURCE)


@pytest.fixture(params=[wire.tunnel, wire.routed], ids=["connect", "transparent"])
def connect(request, gateway, session):
    """connect() opens a raw TLS connection to api.example.com, by each ingress."""
    return functools.partial(request.param, gateway, session)
