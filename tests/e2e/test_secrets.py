"""Each source of secrets delivers to the origin, and a source that fails closes the way."""
import json
import os
import resource
import signal
import stat

import pytest

from support import wait_for
from support.scenario import API, CURL_BEARER, OURS, SECRET, assert_refused, files_holding
from support.vault import ADDRESS as VAULT_ADDRESS, running_vault


def refer_to(sallyport, reference):
    sallyport.policy(f"""
        credentials: {{api: {{secret: "{reference}", env: API_KEY}}}}
        allow: [{{host: api.example.com, credential: api}}]
        """)


def assert_delivered(client, origin, secret=SECRET):
    done = client.sh(f"env; curl -fsS {CURL_BEARER} {API}{OURS}")
    assert origin.requests[-1].headers["Authorization"] == f"Bearer {secret}"
    assert secret not in done.stdout + done.stderr
    return done


def assert_unavailable(client, origin):
    """`run` may find the fault before it starts the command."""
    done = client.sh(f"curl -sS {CURL_BEARER} {API}{OURS}", status=None)
    if done.returncode == 125:
        assert client.way == "run" and done.stdout == "" and "'api'" in done.stderr
    else:
        assert json.loads(done.stdout)["reason"] == "secret_unavailable"
    assert origin.connections == 0


@pytest.fixture(scope="module")
def vault(scratch):
    """A real Vault that holds the secret in both versions of KV. It gives a token that may read only those."""
    with running_vault(scratch) as server:
        server("secret/data/agents/api", {"data": {"token": SECRET, "other": "not this"}})
        server("secret/data/closed", {"data": {"token": SECRET}})
        server("sys/mounts/old", {"type": "kv", "options": {"version": "1"}})
        server("old/agents/api", {"token": SECRET})
        server.allow("agents", read=["secret/data/agents/*", "old/agents/*"])
        yield server.token("agents")


def test_the_embedded_vault(client, sallyport, origin):
    refer_to(sallyport, "store://api")
    sallyport.set_secret("api", "an-earlier-value")
    sallyport.set_secret("api", SECRET)
    assert_delivered(client, origin)
    assert files_holding(sallyport.state, SECRET) == []


def test_secret_commands_name_secrets_and_never_print_one(sallyport):
    for name in ("first", "second"):
        sallyport.set_secret(name, SECRET)
    sallyport("secret", "remove", "first")
    for flags in ([], ["--json"]):
        listed = sallyport("secret", "list", *flags).stdout
        assert "second" in listed and "first" not in listed and SECRET not in listed
    assert sallyport("secret", "remove", "first", status=None).returncode in (1, 2)
    assert {stat.S_IMODE(path.stat().st_mode) for path in sallyport.state.rglob("*") if path.is_file()} == {0o600}


def test_a_secret_that_no_header_can_hold_is_stored_with_a_warning(sallyport):
    assert "warning" in sallyport("secret", "set", "padded", input="padded-value \n").stderr
    assert "warning" not in sallyport("secret", "set", "plain", input="plain value\n").stderr


def test_writers_that_race_lose_no_secret(sallyport):
    names = [f"name{number}" for number in range(8)]
    sallyport.execute(["sh", "-c", 'for name; do echo value | "$0" secret set "$name" & done; wait',
                       sallyport.program, *names])
    listed = sallyport("secret", "list").stdout
    assert [name for name in names if name not in listed] == []


def test_an_environment_variable(client, sallyport, origin):
    refer_to(sallyport, "env://REAL_KEY")
    sallyport.env["REAL_KEY"] = SECRET
    assert_delivered(client, origin)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"], ids=["bare", "newline", "crlf"])
def test_a_file(client, sallyport, origin, ending):
    file = sallyport.write(sallyport.folder / "keys/api", (SECRET + ending).encode(), 0o600)
    refer_to(sallyport, f"file://{file}")
    assert_delivered(client, origin)


@pytest.mark.parametrize("reference", ["store://absent", "env://ABSENT", "file://{folder}/keys/absent"])
def test_a_missing_secret_closes_the_way(client, sallyport, origin, reference):
    sallyport.write(sallyport.folder / "keys/present", SECRET)
    refer_to(sallyport, reference.format(folder=sallyport.folder))
    assert_unavailable(client, origin)


def test_a_policy_that_names_the_gateways_own_files_gets_no_session(sallyport):
    sallyport.set_secret("api", SECRET)
    refer_to(sallyport, f"file://{sallyport.state}/vault/key")
    sallyport.serve()
    for done in (sallyport("session", "create", "--policy", "policy", status=2),
                 sallyport.run(["echo", "started"], status=125)):
        assert done.stdout == "" and "vault/key" in done.stderr


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
def test_a_secret_that_is_set_later_is_picked_up(client, sallyport, origin):
    refer_to(sallyport, "store://api")
    assert_refused(client.curl(f"{CURL_BEARER} {API}{OURS}"), 503, "secret_unavailable")
    sallyport.set_secret("api", SECRET)
    wait_for(lambda: client.curl(f"{CURL_BEARER} {API}{OURS}").status == 200, "the new secret")
    assert [seen.headers["Authorization"] for seen in origin.requests] == [f"Bearer {SECRET}"]


@pytest.mark.parametrize("mount", ["secret", "old"], ids=["kv2", "kv1"])
def test_vault(client, sallyport, origin, vault, mount):
    refer_to(sallyport, f"vault://{mount}/agents/api#token")
    sallyport.env.update(VAULT_ADDR=VAULT_ADDRESS, VAULT_TOKEN=vault)
    assert vault not in assert_delivered(client, origin).stdout
    assert files_holding(sallyport.state, SECRET, vault) == []


def test_vault_named_in_the_configuration(client, sallyport, origin, vault):
    refer_to(sallyport, "vault://secret/agents/api#token")
    sallyport.set_secret("vault", vault)
    sallyport.config["vault"] = {"address": VAULT_ADDRESS, "token": "store://vault"}
    assert_delivered(client, origin)


@pytest.mark.parametrize("reference, change", [
    pytest.param("secret/closed#token", {}, id="forbidden"),
    pytest.param("secret/agents/absent#token", {}, id="no-such-path"),
    pytest.param("secret/agents/api#absent", {}, id="no-such-field"),
    pytest.param("secret/agents/api#token", {"VAULT_TOKEN": "wrong"}, id="wrong-token"),
    pytest.param("secret/agents/api#token", {"VAULT_ADDR": "http://127.0.0.1:8299"}, id="down"),
])
def test_a_vault_that_says_no_closes_the_way(client, sallyport, origin, vault, reference, change):
    refer_to(sallyport, f"vault://{reference}")
    sallyport.env.update({"VAULT_ADDR": VAULT_ADDRESS, "VAULT_TOKEN": vault, **change})
    assert_unavailable(client, origin)


def test_the_gateways_memory_cannot_be_read_and_is_not_dumped(sallyport, standard):
    def is_readable(process):
        return sallyport.execute(["sh", "-c", f": < /proc/{process.pid}/environ"], status=None).returncode == 0

    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    gateway = sallyport.serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most))).process
    assert is_readable(sallyport.spawn(["sleep", "60"])) and not is_readable(gateway)
    gateway.send_signal(signal.SIGXCPU)
    assert os.waitid(os.P_PID, gateway.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED
