"""A token is worthless outside its session and after it."""
import signal
import stat

import pytest

from support import PATIENCE, wait_for
from support.held import assert_cut, held_stream_fixture  # noqa: F401
from support.scenario import API, CURL_BEARER, OURS, POLICY, SECRET, assert_nothing_left, assert_refused, files_holding
from support.wire import SOURCE, Wire, bearer, login_of, proxy_login, request, tunnel


def connect_reply(gateway, session):
    wire = Wire(gateway.proxy).send(request("api.example.com:443", proxy_login(session), "CONNECT",
                                            "api.example.com:443"))
    head = wire.head("CONNECT")
    return head.status, head.headers["Sallyport-Reason"]


def test_create_prints_the_documented_fields(gateway, session):
    assert {"id", "expires_at", "proxy_url", "ca_file", "ca_pem", "tokens", "env"} <= set(session)
    assert session["env"]["API_KEY"] == session["tokens"]["api"]
    with open(session["ca_file"]) as ca_file:
        assert session["ca_pem"].strip() in ca_file.read()
    assert SECRET not in str(session)
    other = gateway.session()
    assert other["id"] != session["id"] and other["tokens"] != session["tokens"]


def test_create_prints_lines_for_a_shell(gateway, sallyport, origin):
    sallyport.execute(["sh", "-c", f'eval "$("$0" session create --policy policy)" && curl -fsS {CURL_BEARER} "$1"',
                       sallyport.program, API + OURS])
    assert origin.requests[0].headers["Authorization"] == f"Bearer {SECRET}"


def test_list_and_show_hold_no_token(gateway, sallyport):
    session = gateway.session("--label", "job=build 7", "--tenant", "acme")
    listed, shown = sallyport.json("session", "list"), sallyport.json("session", "show", session["id"])
    assert [each["id"] for each in listed] == [shown["id"]] == [session["id"]]
    assert "build 7" in str(shown)
    text = sallyport("session", "list").stdout + sallyport("session", "show", session["id"]).stdout
    assert session["id"] in text
    for hidden in (session["tokens"]["api"], login_of(session)[1], SECRET):
        assert hidden not in f"{listed}{shown}{text}"


def test_a_token_of_another_session_is_foreign(gateway, session, origin, resolver):
    other = gateway.session()
    assert_refused(tunnel(gateway, session).get(OURS, bearer(other)), 403, "foreign_credential")
    assert_nothing_left(resolver, origin)
    assert tunnel(gateway, other).get(OURS, bearer(other)).status == 200


def test_a_token_of_an_earlier_run_is_foreign(sallyport, standard, origin, resolver):
    token = sallyport.run(["printenv", "API_KEY"]).stdout.strip()
    done = sallyport.run(["curl", "-sS", "-H", f"Authorization: Bearer {token}", API + OURS])
    assert "foreign_credential" in done.stdout
    assert_nothing_left(resolver, origin)


def test_revocation_ends_the_session_and_its_streams(gateway, session, connect, sallyport, origin, held_stream):
    other = gateway.session()
    response, others_response = held_stream(connect()), held_stream(tunnel(gateway, other))
    sallyport("session", "revoke", session["id"])
    assert connect_reply(gateway, session) == (407, "unknown_session")
    assert_cut(response)
    held_stream.release()
    assert others_response.read() == b"second"


def test_an_open_connection_is_useless_after_revocation(connect, session, sallyport, origin):
    wire = connect()
    assert wire.get(OURS, bearer(session)).status == 200
    sallyport("session", "revoke", session["id"])
    try:
        assert wire.get(OURS, bearer(session)).reason == "unknown_session"
    except OSError as closed:
        assert not isinstance(closed, TimeoutError)
    assert origin.paths == [OURS]


def test_expiry_ends_the_session_and_its_streams(gateway, held_stream):
    lasting, brief = gateway.session("--ttl", "1h"), gateway.session("--ttl", "3s")
    response = held_stream(tunnel(gateway, brief))
    assert_cut(response)
    assert connect_reply(gateway, brief) == (407, "unknown_session")
    assert connect_reply(gateway, lasting) == (200, None)


def test_a_source_belongs_to_one_live_session(gateway, session, sallyport):
    assert sallyport("session", "create", "--policy", "policy", "--source", SOURCE, status=None).returncode in (1, 2)
    sallyport("session", "revoke", session["id"])
    assert gateway.session("--source", SOURCE)["id"] != session["id"]


@pytest.mark.parametrize("flags, named", [
    (["--policy", "absent"], "absent"),
    (["--policy", "policy", "--ttl", "soon"], "soon"),
    (["--policy", "policy", "--param", "org=../other"], "org"),
    (["--policy", "policy", "--param", "colour=red"], "colour"),
    (["--policy", "policy", "--source", "nowhere"], "nowhere"),
])
def test_a_bad_request_makes_no_session(gateway, sallyport, flags, named):
    done = sallyport("session", "create", *flags, status=2)
    assert done.stdout == "" and named in done.stderr
    assert sallyport.json("session", "list") == []


def test_the_state_folder_is_private_and_holds_nothing_in_the_clear(gateway, session, sallyport, origin):
    assert tunnel(gateway, session).get(f"{OURS}?key={session['tokens']['api']}", bearer(session)).status == 200
    assert stat.S_IMODE(sallyport.state.stat().st_mode) == 0o700
    assert gateway.control == sallyport.state / "admin.sock" and gateway.control.is_socket()
    assert gateway.stop() == 0
    hidden = (SECRET, session["tokens"]["api"], login_of(session)[1])
    assert files_holding(sallyport.state, *hidden) == []
    assert [text for text in hidden if text in gateway.log] == []


def test_a_reload_reaches_live_sessions_and_a_bad_one_changes_nothing(gateway, session, sallyport, origin):
    def status(path):
        return tunnel(gateway, session).get(path, bearer(session)).status

    sallyport.policy("allow: [{host: api.example.com, pathz: /}]")
    gateway.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "pathz" in gateway.log, "the error in the log")
    assert (status(OURS), status("/admin")) == (200, 403)

    sallyport.policy(POLICY.replace("/orgs/*/members/**", OURS))
    gateway.process.send_signal(signal.SIGHUP)
    wait_for(lambda: status(OURS) == 403, "the new deny rule")
    assert status("/orgs/acme/members/1") == 200


def test_sigterm_lets_a_response_finish(gateway, session, held_stream):
    def stopped_listening():
        try:
            Wire(gateway.proxy)
        except ConnectionError:
            return True

    response = held_stream(tunnel(gateway, session))
    gateway.process.terminate()
    wait_for(stopped_listening, "the listener to close")
    held_stream.release()
    assert response.read() == b"second"
    assert gateway.process.wait(PATIENCE) == 0


def test_a_second_serve_leaves_the_first_its_socket(gateway, session, sallyport):
    assert sallyport("serve", "-p", sallyport.policies["policy"], status=2).stderr
    assert sallyport.json("session", "show", session["id"])["id"] == session["id"]


def test_a_live_sessions_files_are_not_replaced(sallyport, gateway):
    first, env = gateway.session("--files", "files"), sallyport.work / "files/env"
    assert first["id"] in sallyport("session", "create", "--policy", "policy", "--files", "files", status=2).stderr
    assert first["tokens"]["api"] in env.read_text() and len(sallyport.json("session", "list")) == 1
    sallyport("session", "revoke", first["id"])
    assert gateway.session("--files", "files")["tokens"]["api"] in env.read_text()


def test_a_session_that_cannot_be_printed_is_revoked(sallyport, gateway):
    with open("/dev/full", "w") as full:
        sallyport("session", "create", "--policy", "policy", stdout=full, status=2)
    kept = gateway.session()
    assert [each["id"] for each in sallyport.json("session", "list")] == [kept["id"]]


def test_a_broken_configuration_does_not_stop_a_revocation(sallyport, session):
    sallyport.config["no_such_key"] = 1
    assert "no_such_key" in sallyport("session", "revoke", session["id"], status=2).stderr
    sallyport("--state-dir", sallyport.state, "session", "revoke", session["id"])
    assert sallyport.json("--state-dir", sallyport.state, "session", "list") == []
