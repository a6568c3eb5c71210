"""git against git-http-backend, holding only the token."""
import random
import subprocess
from email.parser import BytesHeaderParser
from urllib.parse import urlsplit

import pytest

from support.isolation import BASE_ENVIRONMENT
from support.programs import logins, policy_with_token
from support.scenario import SECRET, basic

LOGIN = basic(f"x-access-token:{SECRET}")
AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
RULES = """
allow:
  - {host: git.example.com, paths: "/{account}/**", accounts: [acme], credential: api}
deny:
  - {host: git.example.com, paths: /acme/frozen.git/git-receive-pack}
"""


class GitHost:
    """Serves repositories that each hold a README, to a client with the real secret."""

    def __init__(self, origin, folder):
        self.origin, self.folder = origin, folder
        (folder / "seed").mkdir(parents=True)
        (folder / "seed/README").write_text("hello\n")
        for command in ("init -b main", "add .", "commit -m first"):
            self.git("seed", *AUTHOR, *command.split())
        for name in ("acme/app.git", "acme/frozen.git", "other/app.git"):
            self.git(".", "clone", "--bare", "seed", name)
            for service in ("info/refs", "git-upload-pack", "git-receive-pack"):
                origin.route(f"/{name}/{service}", self.serve)

    def git(self, where, *arguments, **options):
        return subprocess.run(["git", *arguments], cwd=self.folder / where, check=True, capture_output=True,
                              **options).stdout

    def serve(self, exchange):
        seen = exchange.seen
        if seen.headers["Authorization"] != LOGIN:
            return exchange.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        fields = {"CONTENT_TYPE": "Content-Type", "HTTP_CONTENT_ENCODING": "Content-Encoding",
                  "GIT_PROTOCOL": "Git-Protocol"}
        head, _, body = self.git(".", "http-backend", input=seen.body, env={
            **BASE_ENVIRONMENT, **{name: seen.headers.get(fields[name], "") for name in fields},
            "GIT_PROJECT_ROOT": self.folder, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "git", "PATH_INFO": seen.path,
            "REQUEST_METHOD": seen.method, "QUERY_STRING": urlsplit(seen.target).query}).partition(b"\r\n\r\n")
        exchange.stream(filter(None, [body]), headers=BytesHeaderParser().parsebytes(head))


@pytest.fixture
def host(sallyport, origins, folder):
    policy_with_token(sallyport, RULES)
    return GitHost(origins("git.example.com"), folder / "repositories")


def git(client, command, **options):
    """`run` gives git a helper that knows the token. With the explicit proxy, the user does."""
    helper = "-c credential.helper='!f() { echo username=x-access-token; echo password=$API_KEY; }; f'"
    return client.sh(f"git {helper if client.way == 'proxy' else ''} {command}", **options)


def test_clone_with_the_token_in_the_url(client, sallyport, host):
    client.sh("git clone https://x-access-token:$API_KEY@git.example.com/acme/app.git")
    assert (sallyport.work / "app/README").read_text() == "hello\n"
    refused = client.sh("git clone https://x-access-token:$API_KEY@git.example.com/other/app.git theirs", status=128)
    assert "remote: sallyport: account_not_allowed" in refused.stderr
    assert logins(host.origin) == {LOGIN} and all(path.startswith("/acme/") for path in host.origin.paths)


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_a_push_of_20_mib(client, sallyport, host, version):
    git(client, f"clone -c http.version={version} -c core.compression=0 https://git.example.com/acme/app.git")
    content = random.Random(2).randbytes(20 << 20)
    sallyport.write("app/large", content)
    client.sh(f"cd app && git add . && git {' '.join(AUTHOR)} commit -m large")

    refused = git(client, "-C app push https://git.example.com/acme/frozen.git main", status=1)
    assert "sallyport: denied_by_rule" in refused.stderr
    assert "/acme/frozen.git/git-receive-pack" not in host.origin.paths

    git(client, "-C app push origin main")
    assert host.git("acme/app.git", "show", "main:large") == content
    probe, pack = (each for each in host.origin.requests if each.path.endswith("/git-receive-pack"))
    assert probe.body == b"0000" and pack.size > len(content) and pack.headers["Transfer-Encoding"] == "chunked"
    assert logins(host.origin) == {LOGIN}


@pytest.mark.parametrize("client", ["run"], indirect=True)
def test_run_does_not_report_the_challenge_that_git_answered(client, host):
    assert git(client, "clone --quiet https://git.example.com/acme/app.git").stderr == ""
    assert "(missing_token)" in client.sh("curl -s https://git.example.com/acme/app.git/info/refs").stderr
