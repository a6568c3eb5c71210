"""Real clients in `run` trust the gateway with no step by the user, and `run` says what it refused."""
import base64
import os
import shutil

import pytest

from support import PYTHON, need

URL = "https://api.example.com/hello"
SECRET = "real-key-4f1c9a7e55d0"
GET_JAVA = f"""
    public class Get {{
        public static void main(String[] words) throws Exception {{
            new java.net.URL("{URL}").openStream().transferTo(System.out);
        }}
    }}"""


def test_a_java_with_its_own_store_trusts_the_gateway(sallyport, origin):
    installed = os.path.dirname(os.path.dirname(os.path.realpath(need("java"))))
    own = sallyport.folder / "jdk"
    shutil.copytree(installed, own, ignore=shutil.ignore_patterns("jmods", "*.zip", "docs", "man", "legal"),
                    ignore_dangling_symlinks=True)
    sallyport.env["PATH"] = f"{own}/bin:{sallyport.env['PATH']}"
    sallyport.write("Get.java", GET_JAVA)
    assert sallyport.run(["java", "Get.java"], ["--allow", "api.example.com"]).stdout == "ok"


def test_git_logs_in_with_the_token_and_turns_ssh_into_https(sallyport, origins, each_user):
    forge = origins("github.com")
    forge.route("/acme/app/info/refs", lambda exchange: exchange.reply(b"1" * 40 + b"\trefs/heads/main\n"))
    forge.route("/acme/app/HEAD", lambda exchange: exchange.reply(b"ref: refs/heads/main\n"))
    sallyport.set_secret("forge", SECRET)
    sallyport.policy("""
        credentials: {forge: {secret: "store://forge"}}
        allow: [{host: github.com, credential: forge}]
        """)
    for address in ("https://github.com/acme/app", "git@github.com:acme/app", "ssh://git@github.com/acme/app"):
        assert "refs/heads/main" in sallyport.run(["git", "ls-remote", address]).stdout
    login = base64.b64encode(f"x-access-token:{SECRET}".encode()).decode()
    assert {request.headers["Authorization"] for request in forge.requests} == {f"Basic {login}"}
    other = sallyport.run(["git", "ls-remote", "--get-url", "git@gitlab.com:acme/app"])
    assert other.stdout == "git@gitlab.com:acme/app\n"
    asked = sallyport.run(["git", "credential", "fill"], input="url=https://gitlab.com\n", status=128)
    assert "password" not in asked.stdout


def test_git_commits_as_the_user(sallyport, each_user):
    name = 'Zoë "Z" O\\Neil; #1'
    sallyport.execute(["git", "config", "--global", "user.name", name])
    sallyport.execute(["git", "config", "--global", "user.email", "zoe@example.com"])
    sallyport.execute(["git", "init", "-q"])
    sallyport.run(["git", "commit", "-q", "--allow-empty", "-m", "Inside"])
    assert sallyport.execute(["git", "log", "--format=%an|%ae"]).stdout == f"{name}|zoe@example.com\n"


def test_each_refusal_is_told_once_with_a_rule_that_allows_it(sallyport, origins):
    servers = [origins("api.example.com"), origins("docs.example.com")]
    rules = "allow:\n- {host: api.example.com, paths: [/open]}\n"
    sallyport.policy(rules)
    script = f"for i in 1 2 3; do curl -fs {URL}; curl -fs https://docs.example.com/hello; done"
    told = sallyport.run(["sh", "-c", script], status=6).stderr.splitlines()
    assert told[0::2] == [f"sallyport: refused GET {URL} (path_not_allowed), 3 times",
                          "sallyport: refused the name docs.example.com (host_not_allowed)"]
    assert [server.paths for server in servers] == [[], []]

    sallyport.policy(rules + "".join(line[line.index("- {"):] + "\n" for line in told[1::2]))
    assert sallyport.run(["sh", "-c", script]).stderr == ""
    assert [server.paths for server in servers] == [["/hello"] * 3] * 2


def test_the_report_is_bounded_and_escaped(sallyport):
    program = ("import dns.message, dns.query\n"
               "for name in ['\\\\027[31m.example.com'] + [f'n{i}.example.com' for i in range(60)]:\n"
               "    dns.query.udp(dns.message.make_query(name, 'A'), '127.0.0.1', 30)")
    told = sallyport.run([PYTHON, "-c", program]).stderr
    assert "[31m" in told and "\x1b" not in told
    assert len(told.splitlines()) <= 41 and "more; see: sallyport audit query" in told


def test_tries_with_a_search_suffix_raise_no_alarm(sallyport):
    flags = ["--allow", "api.example.com", "--env", "LOCALDOMAIN=svc.example corp.example",
             "--env", "RES_OPTIONS=ndots:5"]
    assert sallyport.run(["getent", "ahosts", "api.example.com"], flags).stderr == ""
    told = sallyport.run(["getent", "ahosts", "docs.example.com"], flags, status=2).stderr
    assert told.count("refused") == 1 and "docs.example.com (" in told
    assert "wiki.corp.example" in sallyport.run(["getent", "ahosts", "wiki.corp.example."], flags, status=2).stderr


@pytest.mark.parametrize("policy, flags, named", [
    ("alow: []", [], "policy.yaml:2:1"),
    ("params: {repo: {}}", [], "repo"),
    ("params: {repo: {}}", ["--param", "repo=a/../b"], "repo"),
    ("params: {repo: {}}", ["--param", "repo"], "--param"),
    ("", ["--allow", "not a host"], "not a host"),
    ("", ["--config", "missing.yaml"], "missing.yaml")])
def test_a_wrong_policy_or_flag_fails_before_the_command(sallyport, policy, flags, named):
    sallyport.policy(policy)
    done = sallyport.run(["echo", "ran"], flags, status=125)
    assert done.stdout == "" and named in done.stderr


def test_a_secret_that_cannot_be_read_is_told_at_the_start(sallyport):
    sallyport.policy("""
        credentials: {api: {secret: "store://api"}}
        allow: [{host: api.example.com, credential: api}]
        """)
    assert "sallyport secret set api" in sallyport.run(["true"]).stderr
    sallyport.set_secret("api", SECRET)
    assert sallyport.run(["true"]).stderr == ""
