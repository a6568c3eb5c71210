"""The commands' exit statuses, and where their output goes."""
import re
import socket

import pytest

from support import REPOSITORY
from support.scenario import API, OURS, POLICY

COMMANDS = ["run", "serve", "session create", "session list", "session show", "session revoke", "secret set",
            "secret list", "secret remove", "policy check", "policy test", "policy explain", "audit tail",
            "audit query", "audit verify", "audit checkpoints", "audit export", "doctor"]

BAD_POLICIES = {
    "misspelt-key": ("allow:\n  - host: a.example.com\n    pathz: /x\n", "paths"),
    "repeated-key": ("deny: [{host: a.example.com}]\ndeny: [{host: b.example.com}]\n", "deny"),
    "second-document": ("---\ndeny: [{host: a.example.com}]\n", "document"),
    "empty-list": ("allow: [{host: a.example.com, methods: []}]\n", "empty value"),
    "public-suffix": ('allow: [{host: "*.github.io"}]\n', "github.io"),
    "unknown-credential": ("allow: [{host: a.example.com, credential: absent}]\n", "absent"),
    "literal-secret": ("credentials: {api: {secret: hunter2}}\n", "secret"),
    "credential-in-the-clear": ('credentials: {api: {secret: "store://api"}}\n'
                                'allow: [{host: "http://a.example.com", credential: api}]\n', "plaintext"),
    "not-yaml": ("allow: [{host: a.example.com\n", ""),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_bad_usage_has_its_status(sallyport, command):
    text = sallyport(*command.split(), "--help").stdout
    assert f"sallyport {command}" in text.partition("Example")[2] and "--state-dir" in text
    done = sallyport(*command.split(), "--no-such-flag", status=125 if command == "run" else 2)
    assert done.stdout == "" and "--no-such-flag" in done.stderr


def test_version_and_no_command(sallyport):
    assert re.fullmatch(r"sallyport \d+\.\d+\.\d+\n", sallyport("--version").stdout)
    for words in ([], ["no-such-command"], ["session"]):
        assert sallyport(*words, status=2).stdout == ""


@pytest.mark.parametrize("text, named", BAD_POLICIES.values(), ids=BAD_POLICIES.keys())
def test_a_bad_policy_starts_nothing(sallyport, text, named):
    policy = sallyport.policy(text)
    for done in (sallyport("policy", "check", policy, status=2), sallyport("serve", "-p", policy, status=2),
                 sallyport.run(["echo", "started"], status=125)):
        assert re.search(r"policy\.yaml:\d+:\d+", done.stderr) and named in done.stderr
        assert done.stdout == "" and "hunter2" not in done.stderr


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_policy_test_passes_and_fails_however_the_file_is_saved(sallyport, encoding, newline):
    for verdict, status in (("allow", 0), ("deny", 1)):
        text = f"version: 1\n{POLICY}tests:\n  - {verdict}: GET {API}/public/x\n"
        policy = sallyport.write("saved.yaml", text.replace("\n", newline).encode(encoding))
        sallyport("policy", "check", policy)
        done = sallyport("policy", "test", policy, status=status)
    assert "/public/x" in done.stdout + done.stderr


@pytest.mark.parametrize("cases", sorted((REPOSITORY / "tests/cases").iterdir()), ids=lambda path: path.stem)
def test_the_case_files_pass(sallyport, cases):
    text = cases.read_text()
    sallyport("policy", "test", sallyport.write(cases.name, text))
    # The same cases must notice a policy that allows nothing.
    head, _, tests = text.partition("\ntests:")
    emptied = re.sub(r"^(allow|deny):\n(?:[ #].*\n?|\n)*", "", head + "\n", flags=re.MULTILINE)
    sallyport("policy", "test", sallyport.write(cases.name, f"{emptied}tests:{tests}"), status=1)


def test_explain_answers_offline(sallyport, resolver):
    def explain(path, *words, status):
        return sallyport.json("policy", "explain", "-p", sallyport.policy(POLICY), "GET", API + path,
                              "-H", "Authorization: Bearer {token:api}", *words, status=status)

    allowed = explain(OURS, status=0)
    assert [allowed[key] for key in ("decision", "rule", "account", "credential")] == ["allow", "orgs", "acme", "api"]
    denied = explain(OURS, "--param", "org=globex", status=1)
    assert (denied["decision"], denied["reason"]) == ("deny", "account_not_allowed")
    assert resolver.queries == []


def test_a_file_that_is_not_there(sallyport):
    for words in (["policy", "check", "absent.yaml"], ["serve", "-c", "absent.yaml"], ["serve", "-p", "absent.yaml"]):
        assert "absent.yaml" in sallyport(*words, status=2).stderr
    assert "absent.yaml" in sallyport("run", "-p", "absent.yaml", "--", "true", status=125).stderr


def test_a_bad_configuration_starts_nothing(sallyport, standard):
    sallyport.config["upstream"]["resolver"] = ["127.0.0.53:53"]
    assert "resolvers" in sallyport("serve", "-p", sallyport.policies["policy"], status=2).stderr
    done = sallyport.run(["echo", "started"], status=125)
    assert done.stdout == "" and "resolvers" in done.stderr


def test_serve_names_a_port_that_is_taken(sallyport, standard):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = sallyport.config["listen"]["proxy"] = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in sallyport("serve", "-p", sallyport.policies["policy"], status=2).stderr


@pytest.mark.parametrize("status", [0, 1, 42])
def test_run_passes_on_the_status_and_the_streams(sallyport, standard, status):
    done = sallyport.run(["sh", "-c", f"cat; echo err >&2; exit {status}"], input="in\n", status=status)
    assert (done.stdout, done.stderr) == ("in\n", "err\n")


def test_run_passes_on_its_commands_words_unchanged(sallyport):
    words = ["[a, b]", "[]", "[", "a,b", "", "--", "++", "-c", "--help", "--env=A", "run", "serve", '"a b"', "%%", "{}"]
    assert sallyport.run(["printf", "%s\\n", *words]).stdout.splitlines() == words


def test_session_commands_without_a_gateway_say_so(sallyport):
    done = sallyport("session", "list", status=2)
    assert done.stdout == "" and "serve" in done.stderr


@pytest.mark.parametrize("command", ["show", "revoke"])
def test_an_unknown_session_is_a_negative_answer(gateway, sallyport, command):
    done = sallyport("session", command, "absent", status=1)
    assert done.stdout == "" and "absent" in done.stderr


def test_the_state_folder_comes_from_the_flag_then_the_variable_then_the_home_folder(sallyport):
    del sallyport.env["SALLYPORT_CONFIG"]
    sallyport.set_secret("at-home", "value")
    sallyport.env["SALLYPORT_STATE_DIR"] = str(sallyport.folder / "variable")
    sallyport.set_secret("by-variable", "value")
    listed = sallyport("secret", "list", "--state-dir", sallyport.home / ".local/state/sallyport").stdout
    assert "at-home" in listed and "by-variable" not in listed
    assert "by-variable" in sallyport("secret", "list").stdout
