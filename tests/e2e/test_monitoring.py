"""Metrics and probes tell the truth, and the files in deploy/monitoring fit them."""
import contextlib
import json
import os
import re
import signal
import subprocess
import threading

import pytest
import yaml

from support import PATIENCE, REPOSITORY, isolation, wait_for
from support.daemons import daemons_fixture  # noqa: F401
from support.program import endpoint, lookup
from support.scenario import OURS, SECRET
from support.siem import json_lines, paths
from support.wire import Wire, bearer, proxy_login, request, tunnel

MONITORING = REPOSITORY / "deploy/monitoring"
METRICS = "127.0.1.200:9464"


@pytest.fixture(autouse=True)
def monitored(sallyport):
    sallyport.config["listen"]["metrics"] = METRICS
    sallyport.config["audit"] = {"export": [{"type": "file", "path": "later/events.jsonl"}]}


def get(path, **options):
    wire = Wire(endpoint(METRICS))
    with wire.sock:
        return wire.get(path, **options)


def metrics():
    lines = [line.rpartition(" ") for line in get("/metrics").body.splitlines() if not line.startswith("#")]
    return {name.removeprefix("sallyport_"): float(value) for name, _, value in lines}


def wait_for_metrics(expected):
    def now():
        return {name: value for name, value in metrics().items() if name in expected}
    wait_for(lambda: now() == expected, now)


def decisions(action, reason):
    return f'decisions_total{{kind="http",action="{action}",reason="{reason}"}}'


@pytest.fixture
def promtool(daemons):
    def run(*arguments, text=None):
        done = subprocess.run([daemons.root / "usr/bin/promtool", *arguments], input=text, text=True, env=daemons.env,
                              capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stdout + done.stderr
    return run


@pytest.mark.parametrize("limits", [{"denials_per_second": 5}])
def test_metrics_count_what_happened(gateway, session, origin):
    assert metrics()[decisions("denied", "token_misuse")] == 0
    series = len(metrics())
    wires = [tunnel(gateway, session) for _ in range(2)]
    for wire in wires:
        wire.send(request(OURS, {**bearer(session), "Content-Length": 5}, "POST") + b"12345")
        assert wire.reply().body == "ok"
    for number in range(30):
        wires[0].get(f"/admin/{number}")
    wait_for_metrics({
        decisions("allowed", "none"): 2, decisions("denied", "path_not_allowed"): 30, "http_duration_seconds_count": 2,
        'transferred_bytes_total{direction="out"}': 10, 'transferred_bytes_total{direction="in"}': 4,
        "connections": 2, "sessions": 1, "journal_writable": 1, 'secret_fetches_total{result="error"}': 0})
    assert metrics()['secret_fetches_total{result="ok"}'] >= 1 and metrics()["journal_size_bytes"] > 0
    assert len(metrics()) == series + 1


def test_export_lag_grows_and_clears(gateway, sallyport):
    lag, owed, failures = (f'export_{name}{{exporter="file"}}'
                           for name in ("lag_seconds", "owed_bytes", "failures_total"))
    wait_for(lambda: metrics()[lag] > 0.3 and metrics()[owed] > 0 and metrics()[failures] > 0, metrics)
    out = sallyport.write(sallyport.folder / "later/events.jsonl", "")
    wait_for_metrics({lag: 0, owed: 0})
    assert 0 < metrics()['export_events_total{exporter="file",result="delivered"}'] <= len(json_lines(out))


def test_probes_follow_a_drain(gateway, session, origin):
    assert [get(path).status for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
    assert get("/metrics", method="POST").status == 405
    release = threading.Event()
    origin.route("/public/slow", lambda exchange: release.wait(PATIENCE) and exchange.reply(b"ok"))
    wire = tunnel(gateway, session).send(request("/public/slow"))
    wait_for(lambda: origin.requests, "the request")
    gateway.process.send_signal(signal.SIGTERM)
    wait_for(lambda: get("/readyz").status == 503, "the drain")
    assert get("/healthz").status == 200
    release.set()
    assert (wire.reply().body, gateway.process.wait(PATIENCE)) == ("ok", 0)


def test_no_sandbox_reaches_the_metrics(sallyport, resolver, origins):
    resolver.addresses["near.example.com"] = [endpoint(METRICS)[0]]
    origins("near.example.com", tls=False, port=9465)
    sallyport.policy('allow: [{host: ["http://near.example.com:9464", "http://near.example.com:9465"]}]')
    gateway = sallyport.serve()
    login = proxy_login(gateway.session())
    replies = [Wire(gateway.proxy).get(f"http://{host}/metrics", login, host=host)
               for host in ("near.example.com:9464", "near.example.com:9465")]
    assert [(reply.status, reply.reason) for reply in replies] == [(403, "address_not_allowed"), (200, None)]


def test_a_disk_that_an_outage_filled_recovers_without_help(sallyport, standard, origin):
    journal = sallyport.state / "audit"
    journal.mkdir()
    isolation.mount("tmpfs", journal, "tmpfs", options=f"size=1m,mode=700,uid={sallyport.user.uid}")
    with contextlib.ExitStack() as stack:
        stack.callback(isolation.unmount, journal)
        sallyport.config["audit"]["retention"] = {"max_size": "256KiB"}
        sallyport.run(["curl", "-fsS", f"https://api.example.com/public/[1-30]/{'x' * 10_000}"])
        gateway = sallyport.serve()
        session = gateway.session()
        assert metrics()["journal_disk_free_bytes"] < metrics()["journal_disk_size_bytes"] / 2
        wait_for(lambda: tunnel(gateway, session).get("/public/" + "y" * 2000).status == 503, "the disk to fill")
        wait_for_metrics({"journal_writable": 0})
        assert (get("/readyz").status, get("/healthz").status) == (503, 200)

        out = sallyport.write(sallyport.folder / "later/events.jsonl", "")
        wait_for(lambda: os.statvfs(journal).f_bavail > 50, lambda: gateway.log)
        wait_for(lambda: get("/readyz").status == 200, lambda: gateway.log)
        assert tunnel(gateway, session).get("/public/again").status == 200
        assert gateway.stop() == 0
        assert set(origin.paths) <= set(paths(json_lines(out)))
        sallyport("audit", "verify")


def test_promtool_accepts_the_metrics_the_alerts_and_the_dashboard(gateway, promtool, folder):
    page = get("/metrics").body
    promtool("check", "metrics", text=page)
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [{"record": f"panel:{panel['id']}{target['refId']}",
                "expr": target["expr"].replace("$__rate_interval", "5m")}
               for panel in panels for target in panel["targets"]]
    (folder / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": queries}]}))
    promtool("check", "rules", MONITORING / "alerts.yaml", folder / "panels.yaml")
    used = set(re.findall(r"sallyport_\w+", (MONITORING / "alerts.yaml").read_text() + json.dumps(panels)))
    assert used <= set(re.findall(r"^sallyport_\w+", page, re.MULTILINE))


def test_each_sigma_rule_selects_its_event_alone(gateway, session, sallyport, origin):
    origin.route("/orgs/acme/leak", lambda exchange: exchange.reply(SECRET.encode()))
    for path, headers in [(OURS, bearer(session)), ("/admin", {}),
                          ("/orgs/acme/foreign", {"Authorization": "Bearer theirs"}),
                          ("/orgs/acme/leak", bearer(session))]:
        tunnel(gateway, session).get(path, headers)
    tunnel(gateway, session, "docs.example.com").get("/misuse", bearer(session), host="docs.example.com")
    assert gateway.stop() == 0
    selected = {}
    for file in (MONITORING / "sigma").iterdir():
        rule = yaml.safe_load(file.read_text())
        assert rule["detection"]["condition"] == "selection"
        selection = rule["detection"]["selection"]
        present = [key.removesuffix("|exists") for key in selection if key.endswith("|exists")]
        equal = {key: value for key, value in selection.items() if "|" not in key}
        [event] = [each for each in sallyport.wait_events(equal) if all(lookup(each, key) for key in present)]
        assert event["severity_id"] == 4 and event["is_alert"] and lookup(event, "actor.session.uid")
        selected[file.stem] = lookup(event, "http_request.url.path").rpartition("/")[2]
    assert selected == {"token_misuse": "misuse", "foreign_credential": "foreign", "secret_redacted": "leak"}


def test_idle_callers_lock_no_probe_out(gateway):
    scraper = Wire(endpoint(METRICS))
    idle = [Wire(endpoint(METRICS), "127.0.0.66") for _ in range(100)]
    assert get("/healthz").status == 200 and scraper.get("/metrics").status == 200
    assert idle[0].rest() == b"" and idle[-1].get("/healthz").status == 200
