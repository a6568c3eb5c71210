"""Every event reaches the SIEM, whatever happens to it or to the gateway."""
import json
import signal
import socket
import threading

import pytest

from support import PATIENCE, REPOSITORY, wait_for
from support.daemons import daemons_fixture  # noqa: F401
from support.program import lookup, read_line
from support.scenario import API, POLICY, files_holding
from support.siem import POISON, STAND_INS, TOKEN, OpenSearch, checkpoints, client_certificate, ids, json_lines, paths
from support.siem import rsyslog_fixture  # noqa: F401
from support.wire import tunnel

pytestmark = pytest.mark.usefixtures("standard")

SIEM = "siem.example.com"
each_protocol = pytest.mark.parametrize("kind", STAND_INS)


def export_to(sallyport, *exporters):
    sallyport.config["audit"] = {"export": list(exporters)}


def export(sallyport, *flags, status=0):
    [result] = [json.loads(line) for line in sallyport("audit", "export", "--json", *flags, status=status)
                .stdout.splitlines()]
    return result


@pytest.fixture
def receiver(sallyport, origins, address_of, kind):
    """Configures an exporter of this kind. receiver() starts its stand-in."""
    address_of(SIEM)
    sallyport.set_secret("siem", TOKEN)
    export_to(sallyport, {"type": kind, "url": f"https://{SIEM}:8088", "token": "store://siem"})
    return lambda: STAND_INS[kind](origins(SIEM, port=8088))


def traffic(gateway, *targets, flags=()):
    wire = tunnel(gateway, gateway.session(*flags))
    return [wire.get(target).status for target in targets]


def outage(sallyport, origin):
    """Two gateways and a `run` while the sink is down. The first is killed with a request in flight."""
    release = threading.Event()
    origin.route("/public/cut", lambda exchange: release.wait(PATIENCE))
    gateway = sallyport.serve()
    assert traffic(gateway, "/public/1", "/admin", flags=["--label", "day=2026-01-01"]) == [200, 403]
    wire = tunnel(gateway, gateway.session()).send(b"GET /public/cut HTTP/1.1\r\nHost: api.example.com\r\n\r\n")
    wait_for(lambda: "/public/cut" in origin.paths and "cannot deliver" in gateway.log, lambda: gateway.log)
    gateway.stop(signal.SIGKILL)
    release.set()
    wire.sock.close()
    assert "still owed" in sallyport.run(["curl", "-fsS", f"{API}/public/2"]).stderr
    gateway = sallyport.serve()
    assert traffic(gateway, "/public/3", flags=["--label", "day=monday"]) == [200]
    return gateway


def assert_all_arrive(sallyport, received):
    def missing():
        return set(ids(sallyport.events())) - set(ids(received()))
    wait_for(lambda: not missing() and checkpoints(received()), missing)
    assert {"/public/1", "/admin", "/public/cut", "/public/2", "/public/3"} <= set(paths(received()))


@each_protocol
def test_every_event_arrives_after_an_outage_and_a_restart(sallyport, origin, receiver):
    gateway = outage(sallyport, origin)
    sink = receiver()
    assert_all_arrive(sallyport, lambda: sink.events)
    assert gateway.stop() == 0
    assert sorted(ids(sink.events)) == sorted(set(ids(sink.events)))
    assert [event for event in sallyport.events() if event not in sink.events] == [] == sink.faults
    assert export(sallyport)["delivered"] == 0
    assert files_holding(sallyport.folder, TOKEN) == []


@pytest.mark.parametrize("scheme", ["tls", "tcp"])
def test_every_event_arrives_at_rsyslog(sallyport, origin, rsyslog, authority, folder, scheme):
    exporter, certificate = {"type": "syslog", "url": f"{scheme}://127.0.0.1:6514"}, None
    if scheme == "tls":
        certificate = (*authority.issue("127.0.0.1"), authority.file)
        exporter.update(client_certificate(authority, folder))
    export_to(sallyport, exporter)
    gateway = outage(sallyport, origin)
    rsyslog.start(certificate)
    assert_all_arrive(sallyport, lambda: rsyslog.events)

    wait_for(lambda: export(sallyport)["complete"], "the cursor")
    rsyslog.stop()
    hostile = '/public/"]%0a<13>1' + "x" * 20_000
    traffic(gateway, hostile, "/public/4")
    rsyslog.start(certificate)
    wait_for(lambda: "/public/4" in paths(rsyslog.events), lambda: gateway.log)
    [cut] = [event for event in rsyslog.events if lookup(event, "metadata.is_truncated")]
    assert hostile.startswith(paths([cut])[0])
    assert paths(sallyport.events("--id", cut["metadata"]["uid"])) == [hostile]


@pytest.mark.parametrize("name, has_certificate", [("other.example.com", True), ("127.0.0.1", False)])
def test_syslog_keeps_what_a_failed_handshake_would_lose(sallyport, rsyslog, authority, folder, name, has_certificate):
    rsyslog.start((*authority.issue(name), authority.file))
    sallyport.run(["true"])
    login = client_certificate(authority, folder) if has_certificate else {}
    export_to(sallyport, {"type": "syslog", "url": "tls://127.0.0.1", **login})
    result = export(sallyport, "--timeout", "2s", status=1)
    assert (result["delivered"], result["complete"], rsyslog.events) == (0, False, [])


def test_every_event_arrives_at_opensearch_once(sallyport, origin, folder, address_of):
    server = OpenSearch(folder, address_of(SIEM))
    export_to(sallyport, {"type": "opensearch", "url": f"http://{SIEM}:9200", "index": "sallyport"})
    assert outage(sallyport, origin).stop() == 0
    with server.running():
        template = json.loads((REPOSITORY / "deploy/monitoring/opensearch-template.json").read_text())
        assert server.call("PUT", "/_index_template/sallyport", template) == {"acknowledged": True}
        first = export(sallyport, "--timeout", "50s")
        assert_all_arrive(sallyport, server.documents)
        (sallyport.state / "audit/export/opensearch.cursor").unlink()
        assert export(sallyport) == first
        assert len(server.documents()) == first["delivered"]
        found = server.call("GET", "/sallyport/_search?q=status_detail:path_not_allowed")["hits"]["hits"]
        assert paths(hit["_source"] for hit in found) == ["/admin"]


@pytest.fixture
def backlog(sallyport, origin, receiver):
    """backlog(TARGET...) leaves these requests in the journal, undelivered, and starts the stand-in."""
    def make(*targets):
        settings = sallyport.config.pop("audit")
        sallyport.run(["curl", "-fsS", *(API + target for target in targets)])
        sallyport.config["audit"] = settings
        return receiver()
    return make


@each_protocol
def test_one_rejected_event_blocks_nothing_and_is_counted(sallyport, backlog):
    sink = backlog("/public/[1-5]", f"/public/{POISON}", "/public/[6-9]")
    result = export(sallyport, status=1)
    assert (result["rejected"], result["complete"], sink.faults) == (1, True, [])
    assert sorted(paths(sink.events)) == [f"/public/{number}" for number in range(1, 10)]
    assert export(sallyport)["delivered"] == 0


@pytest.mark.parametrize("kind, answers", [
    ("splunk", [(503, {"code": 9}, {}), (400, {"code": 7}, {}), (200, "a login page", {}), (413, {}, {})]),
    ("otlp", [(502, {}, {}), (401, {}, {}), (504, {}, {}), (413, {}, {})]),
    ("elasticsearch", [(500, {}, {}), (200, {"items": []}, {}), (429, {}, {}), (413, {}, {})])])
def test_a_busy_or_misconfigured_receiver_costs_no_event(sallyport, backlog, answers):
    sink = backlog("/public/[1-5]")
    sink.script, sink.busy_items = list(answers), 1
    assert export(sallyport)["rejected"] == 0
    assert sorted(ids(sink.events)) == sorted(ids(sallyport.events() + checkpoints(sink.events)))


@pytest.mark.parametrize("kind", ["otlp"])
def test_otlp_waits_as_told_and_repeats_no_partial_success(sallyport, backlog):
    sink = backlog("/public/1")
    sink.script = [(429, {}, {"Retry-After": 2}), (200, {"partialSuccess": {"rejectedLogRecords": "2"}}, {})]
    assert export(sallyport, status=1)["rejected"] == 2
    assert len(sink.times) == 2 and sink.times[1] - sink.times[0] >= 2


@pytest.mark.parametrize("kind", ["otlp"])
def test_otlp_does_not_retry_a_500(sallyport, backlog):
    sink = backlog("/public/1")
    sink.script = [(500, {}, {})]
    result = export(sallyport, status=1)
    assert (len(sink.times), result["delivered"]) == (1, 0) and result["rejected"] > len(sallyport.events())
    cursor = sallyport.state / "audit/export/otlp.cursor"
    told = sallyport("audit", "export").stderr
    assert f"rejected so far: {result['rejected']};" in told and str(cursor) in told
    cursor.unlink()
    assert export(sallyport)["delivered"] == result["rejected"] and paths(sink.events) == ["/public/1"]
    assert "rejected so far" not in sallyport("audit", "export").stderr


@pytest.mark.parametrize("kind", ["otlp"])
def test_export_fails_if_a_running_gateway_is_rejected_meanwhile(sallyport, backlog):
    sink = backlog("/public/1")
    sink.script = [(429, {}, {"Retry-After": 4}), (500, {}, {})]
    sallyport.serve()
    wait_for(lambda: sink.times, "the gateway's first attempt")
    assert export(sallyport, status=1)["rejected"] > 0


@pytest.mark.parametrize("kind", ["splunk"])
def test_splunk_can_wait_for_the_indexer(sallyport, backlog):
    sink = backlog("/public/1")
    sallyport.config["audit"]["export"][0]["ack"] = True
    assert not export(sallyport, "--timeout", "500ms", status=1)["complete"]
    sink.acknowledges, sink.events = True, []
    export(sallyport)
    assert (paths(sink.events), sink.unindexed) == (["/public/1"], {})


@pytest.mark.parametrize("kind", ["splunk"])
def test_a_wrong_token_is_named_and_costs_no_event(sallyport, backlog):
    sink = backlog("/public/1")
    sallyport.set_secret("siem", "stale")
    assert "status 403, code 4" in sallyport("audit", "export", "--timeout", "1s", status=1).stderr
    sallyport.set_secret("siem", TOKEN)
    export(sallyport)
    assert paths(sink.events) == ["/public/1"]


@pytest.mark.parametrize("kind", ["otlp"])
def test_a_large_backlog_goes_in_batches(sallyport, backlog):
    sink = backlog("/public/[1-1500]")
    export(sallyport)
    assert len(set(paths(sink.events))) == len(paths(sink.events)) == 1500
    assert 1 < len(sink.times) < 10 and sink.faults == []


@pytest.mark.parametrize("kind", ["splunk"])
def test_no_policy_may_name_an_exporters_token(sallyport, receiver):
    sallyport.run(["true"])
    sallyport.policy(POLICY.replace("store://api", "store://siem"))
    assert "gateway's own" in sallyport.run(["true"], status=125).stderr


@pytest.mark.parametrize("exporter", [{"type": "otlp", "url": "https://127.0.0.1:4318"},
                                      {"type": "syslog", "url": "tls://127.0.0.1:4318"}], ids=["http", "syslog"])
def test_a_receiver_that_never_answers_holds_up_no_request_and_no_exit(sallyport, origin, exporter):
    export_to(sallyport, exporter)
    with socket.create_server(("127.0.0.1", 4318)):
        # An attempt has 30 s.
        done = sallyport.run(["curl", "-fsS", f"{API}/public/[1-50]"], timeout=20)
    assert done.stdout == "ok" * 50 and "still owed" in done.stderr


def test_four_runs_and_a_serve_share_a_state_folder(sallyport, origin):
    out = sallyport.folder / "events.jsonl"
    export_to(sallyport, {"type": "file", "path": str(out)})
    runs = [sallyport.spawn(sallyport.run_command(["curl", "-fsS", f"{API}/public/{run}/[1-25]"])) for run in range(4)]
    gateway = sallyport.serve()
    assert traffic(gateway, *(f"/public/serve/{number}" for number in range(25))) == [200] * 25
    assert [run.communicate(timeout=PATIENCE)[0] for run in runs] == ["ok" * 25] * 4
    assert gateway.stop() == 0
    assert sorted(paths(json_lines(out))) == sorted(origin.paths) and len(origin.paths) == 125
    verdict = sallyport.json("audit", "verify", "--checkpoints", out)
    assert verdict["checkpoints_matched"] >= verdict["chains"] == 15


def test_standard_output_belongs_to_the_command_of_a_run(sallyport, origin):
    export_to(sallyport, {"type": "stdout"})
    assert sallyport.run(["curl", "-fsS", f"{API}/public/1"]).stdout == "ok"
    assert paths(map(json.loads, sallyport("audit", "export").stdout.splitlines())) == ["/public/1"]
    assert json.loads(read_line(sallyport.serve().process.stdout))["activity_name"] == "policy loaded"


def test_a_file_exporter_follows_no_link(sallyport):
    target = sallyport.write(sallyport.folder / "precious", "kept\n")
    (sallyport.folder / "events.jsonl").symlink_to(target)
    export_to(sallyport, {"type": "file", "path": "events.jsonl"})
    assert "cannot write" in sallyport.run(["true"]).stderr and target.read_text() == "kept\n"
    (sallyport.folder / "events.jsonl").unlink()
    assert export(sallyport)["delivered"] == len(json_lines(sallyport.folder / "events.jsonl")) > 0


@pytest.mark.parametrize("audit, complaint", [
    ({"export": [{"type": "splunk", "url": "https://a.example"}]}, "token"),
    ({"export": [{"type": "splunk", "url": "https://a.example", "token": "a-literal-token"}]}, "store://"),
    ({"export": [{"type": "otlp", "url": "https://me:a-literal-token@a.example"}]}, "cannot hold a login"),
    ({"export": [{"type": "otlp", "url": "a.example:4318"}]}, "expected a URL"),
    ({"export": [{"type": "syslog", "url": "udp://a.example"}]}, "tls://"),
    ({"export": [{"type": "syslog", "url": "tcp://a.example", "ca_file": "a.pem"}]}, "no TLS"),
    ({"export": [{"type": "opensearch", "url": "https://a.example", "index": "Audit"}]}, "lower case"),
    ({"export": [{"type": "file", "path": "a", "url": "https://a.example"}]}, "url"),
    ({"export": [{"type": "file", "path": "a"}, {"type": "file", "path": "b"}]}, "give each a 'name'"),
    ({"export": [{"type": "file", "path": "a", "name": "../a"}]}, "letters"),
    ({"retention": {"max_age": 0}}, "remove everything"),
    ({"export": []}, "no exporter")])
def test_a_bad_section_is_refused(sallyport, audit, complaint):
    sallyport.config["audit"] = audit
    told = sallyport("audit", "export", status=2).stderr
    assert complaint in told and "a-literal-token" not in told
