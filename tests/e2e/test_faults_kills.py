"""A kill at each step of each kind of write leaves the old state or the new, and the next start needs no help."""
import contextlib
import hashlib
import hmac
import http.client
import json

import pytest

from support import wait_for
from support.faults import HOUR, clock_fixture, kills_fixture  # noqa: F401
from support.scenario import SECRET
from support.siem import ids, json_lines, paths
from support.spending import Spender, offer
from support.wire import is_known, tunnel

NEWER = "newer-secret-52c0e7b1"


@pytest.fixture(autouse=True)
def one_worker(sallyport):
    sallyport.config["workers"] = 1
    sallyport.policy("allow: [{host: api.example.com}]")


def command(sallyport, *words, input=None):
    def act(env):
        sallyport(*words, input=input, env=env, status=None)
        return sallyport.processes[-1]
    return act


def serving(sallyport, work=lambda gateway: None):
    """Runs `serve` and the work, for as long as the gateway lives."""
    def act(env):
        first = len(sallyport.processes)
        with contextlib.suppress(AssertionError, OSError, http.client.HTTPException):
            gateway = sallyport.serve(env=env)
            work(gateway)
            gateway.stop()
        return sallyport.processes[first]
    return act


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.name != "lock"}


def assert_serves(sallyport):
    gateway = sallyport.serve()
    assert tunnel(gateway, gateway.session()).get("/after").status == 200
    assert gateway.stop() == 0


@pytest.mark.parametrize("before, words, after", [
    (None, ["set", "api"], NEWER), (SECRET, ["set", "api"], NEWER), (SECRET, ["remove", "api"], None),
    (SECRET, ["rekey"], SECRET)], ids=["first", "set", "remove", "rekey"])
def test_the_vault(sallyport, origin, kills, before, words, after):
    offer(sallyport, "store://api")
    sallyport.secrets.add(NEWER)
    if before:
        sallyport.set_secret("api", before)
    seen = set()
    for _ in kills("vault", command(sallyport, "secret", *words, input=NEWER)):
        sallyport.set_secret("other", "x")
        spend = Spender(sallyport.serve(), origin)
        seen.add(spend())
        spend.gateway.stop()
        sallyport("secret", "rekey")
        assert set(contents(sallyport.state / "vault")) == {"key", "secrets"}, "an old secret or key stays behind"
    assert seen == {before, after}


def test_making_the_ca(sallyport, origin, kills):
    for _ in kills("ca", command(sallyport, "ca", "show")):
        assert_serves(sallyport)
        assert set(contents(sallyport.state / "ca")) == {"manifest", "1.key", "1.pem"}


@pytest.mark.parametrize("phase", ["trust", "sign"])
def test_rotating_the_ca(sallyport, origin, kills, phase):
    if phase == "sign":
        sallyport("ca", "rotate", "trust")
    sandbox = {"ca_pem": sallyport("ca", "show").stdout}
    for _ in kills("ca", command(sallyport, "ca", "rotate", phase)):
        gateway = sallyport.serve()
        assert tunnel(gateway, {**gateway.session(), **sandbox}).get("/").status == 200
        gateway.stop()
        # Whoever saw the command die runs it again.
        if phase == "trust":
            sallyport("ca", "rotate", "trust")
        sallyport("ca", "rotate", "sign", status=None)
        assert set(contents(sallyport.state / "ca")) == {"manifest", "2.key", "2.pem"}


def test_the_trust_files(sallyport, kills):
    trust = sallyport.state / "trust"
    sallyport.serve().stop()
    old = contents(trust)
    sallyport("ca", "rotate", "trust")
    left = []
    for _ in kills("trust/", serving(sallyport)):
        left.append(contents(trust))
        sallyport.serve().stop()
        assert set(contents(trust)) == set(old) and contents(trust)["ca.pem"].count(b"BEGIN") == 2
    new = contents(trust)
    # Java's store holds the time of its making.
    assert all(files[name] in (old[name], new[name]) or name.endswith(".jks") and len(files[name]) == len(new[name])
               for files in left for name in old)


def test_the_journal_from_its_key_to_its_second_segment(sallyport, origin, kills, clock):
    def work(gateway):
        link = tunnel(gateway, gateway.session())
        link.get("/first")
        clock.set(2 * HOUR)
        link.get("/second")

    for _ in kills("audit", serving(sallyport, work), clock.env):
        # Until it has an index, a new journal looks like one that was emptied.
        assert (sallyport("audit", "verify", status=None).returncode == 0) == (sallyport.state / "audit/index").exists()
        assert_serves(sallyport)
        assert set(origin.paths) <= set(paths(sallyport.events()))
        sallyport("audit", "verify")
        origin.requests.clear()
        clock.set(0)
    assert list(sallyport.state.glob("audit/*/00000002.seg"))


def test_sessions(sallyport, origin, kills):
    first = sallyport.serve()
    kept, doomed, told = first.session(), first.session(), {}
    first.stop()

    def work(gateway):
        sallyport("session", "revoke", doomed["id"])
        told["revoked"] = True
        told["made"] = gateway.session()

    seen = set()
    for _ in kills("sessions/sessions.db", serving(sallyport, work), stride=3):
        gateway = sallyport.serve()
        assert is_known(gateway, kept) and is_known(gateway, told.pop("made", kept))
        seen.add(is_known(gateway, doomed))
        assert not (told.pop("revoked", False) and is_known(gateway, doomed))
        gateway.stop()
    assert seen == {True, False}


def pad_index(audit):
    """Adds so many sealed lines of no known kind that the next gateway rewrites the index."""
    key = hmac.digest((audit / "key").read_bytes()[-32:], b"index", hashlib.sha256)
    lines = (audit / "index").read_bytes().splitlines()
    for _ in range(1100):
        lines.append(b"note " + hmac.digest(key, lines[-1] + b"\nnote", hashlib.sha256)[:16].hex().encode())
    (audit / "index").write_bytes(b"\n".join(lines) + b"\n")


def test_retention_and_the_rewriting_of_the_index(sallyport, origin, kills):
    audit = sallyport.state / "audit"
    assert_serves(sallyport)
    pad_index(audit)
    old = list(audit.glob("*/"))
    sallyport.config["audit"] = {"retention": {"max_size": "1KiB"}}

    def tidy(gateway):
        wait_for(lambda: gateway.process.poll() or b"note" not in (audit / "index").read_bytes()
                 and not any(chain.exists() for chain in old), lambda: gateway.log)

    for _ in kills("audit/", serving(sallyport, tidy)):
        sallyport("audit", "verify")
        gateway = sallyport.serve()
        tidy(gateway)
        assert gateway.stop() == 0
        sallyport("audit", "verify")
        assert list(audit.glob("*.tmp")) == []


@pytest.mark.parametrize("under", ["audit/export", "out"], ids=["cursor", "file"])
def test_an_export(sallyport, origin, kills, under):
    out = sallyport.state / "out.jsonl"
    sallyport.config["audit"] = {"export": [{"type": "file", "path": str(out)}]}
    assert_serves(sallyport)
    early = set(ids(json_lines(out)))
    exporting = sallyport.config.pop("audit")
    for _ in range(2):
        assert_serves(sallyport)
    sallyport.config["audit"] = exporting
    for _ in kills(under, command(sallyport, "audit", "export")):
        sallyport("audit", "export")
        # Half a line may stay, on a line of its own.
        sent = ids(json.loads(line) for line in out.read_text().splitlines() if line.count("{") == line.count("}") > 0)
        assert set(ids(sallyport.events())) <= set(sent) and all(sent.count(each) == 1 for each in early)
        assert list(sallyport.state.glob("audit/export/*.tmp")) == []
