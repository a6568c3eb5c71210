"""HTTP tools and libraries as they come: the swap, a refused request and a refused host with each."""
import shutil
import subprocess

import pytest

from support import PYTHON, need
from support.origin import pattern, sha256_of
from support.programs import CLIENTS, assert_denied, client_program, logins
from support.scenario import API, CURL_BEARER, OURS, SECRET

pytestmark = pytest.mark.usefixtures("standard")

THEIRS = "/orgs/other/x"
SIZE = 5_000_000
DOWNLOAD = f"{API}/orgs/acme/bytes?size={SIZE}"
WGET = 'wget --no-verbose --header "Authorization: Bearer $API_KEY"'


@pytest.fixture
def assert_works(client, sallyport, origin, origins, resolver):
    """Checks a command that behaves as clients/fetch.py does."""
    plain, unlisted = origins("plain.example.com", tls=False), origins("unlisted.example.com")

    def check(*command, **options):
        done = client([*command, API + OURS, API + THEIRS, "https://unlisted.example.com/"], **options)
        allowed, refused, unreachable = done.stdout.splitlines()
        assert (allowed, refused) == ("200 ok", "403 account_not_allowed")
        assert unreachable.startswith(("failed", "403 host_not_allowed"))
        assert [(each.method, each.path, each.body) for each in origin.requests] == [("POST", OURS, b'"hello"')]
        assert logins(origin) == {f"Bearer {SECRET}"} and origin.requests[0].headers["Proxy-Authorization"] is None
        assert_denied(sallyport, "host_not_allowed")
        assert unlisted.connections == 0 and "unlisted.example.com" not in resolver.queries
        # Over plain HTTP only this refusal shows that the client did not go around the explicit proxy.
        assert client([*command, "http://plain.example.com/"], **options).stdout == "403 token_misuse\n"
        assert plain.connections == 0
    return check


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl(client, sallyport, origin, version):
    curl = f"curl -sS --http{version} {CURL_BEARER} -w '%{{http_code}} %{{http_version}}'"
    assert client.sh(f"{curl} -o file '{DOWNLOAD}'").stdout == f"200 {version}"
    assert client.sh(f"{curl} -o reply -T file {API}{OURS}").stdout == f"200 {version}"
    assert client.sh(f"{curl} -o reply -T file {API}{THEIRS}").stdout == f"403 {version}"
    assert "account_not_allowed" in (sallyport.work / "reply").read_text()
    assert origin.paths == ["/orgs/acme/bytes", OURS] and origin.requests[1].sha256 == sha256_of(pattern(SIZE))
    assert logins(origin) == {f"Bearer {SECRET}"}


def test_wget(client, sallyport, origin):
    need("wget")
    client.sh(f"{WGET} -O file '{DOWNLOAD}'")
    assert sha256_of([(sallyport.work / "file").read_bytes()]) == sha256_of(pattern(SIZE))
    assert "account_not_allowed" in client.sh(f"{WGET} --content-on-error -O - {API}{THEIRS}", status=8).stdout
    assert origin.paths == ["/orgs/acme/bytes"] and logins(origin) == {f"Bearer {SECRET}"}


def test_wget_follows_a_redirect_only_to_an_allowed_host(client, sallyport, origin, origins):
    need("wget")
    docs, unlisted = origins("docs.example.com"), origins("unlisted.example.com")
    for name in ("docs", "unlisted"):
        origin.script(f"/public/{name}", b"HTTP/1.1 302 Found\r\nLocation: https://%s.example.com/moved\r\n"
                      b"Content-Length: 0\r\n\r\n" % name.encode(), close=False)
    assert client.sh(f"wget -O - {API}/public/docs").stdout == "ok"
    assert client.sh(f"wget --tries 1 -O - {API}/public/unlisted", status=None).returncode != 0
    assert_denied(sallyport, "host_not_allowed")
    assert docs.paths == ["/moved"] and unlisted.connections == 0


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_python(assert_works, sallyport, library):
    assert_works(PYTHON, client_program(sallyport, "fetch.py"), library)


@pytest.mark.parametrize("client", ["run"], indirect=True)
def test_nodes_fetch_under_run(assert_works, sallyport):
    need("node")
    assert_works("node", client_program(sallyport, "fetch.mjs"))


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
def test_nodes_fetch_with_the_explicit_proxy(assert_works, sallyport):
    node = need("node")
    version = subprocess.run([node, "-p", "process.versions.node"], capture_output=True, text=True, check=True).stdout
    release = tuple(map(int, version.split(".")))
    if not (release >= (24,) or (22, 21) <= release < (23,)):
        pytest.skip(f"fetch in Node {version.strip()} cannot use a proxy; name a newer one in SALLYPORT_TEST_TOOLS")
    # As the suite's own user, in whose home that Node may be.
    assert_works(node, client_program(sallyport, "fetch.mjs"), user=None, group=None, extra_groups=None)


@pytest.fixture(scope="module")
def go_program(scratch):
    subprocess.run([need("go"), "build", "-o", scratch / "fetch-go", CLIENTS / "fetch.go"], cwd=scratch, check=True)
    return scratch / "fetch-go"


def test_go(assert_works, sallyport, go_program):
    assert_works(shutil.copy(go_program, sallyport.work))


@pytest.fixture(scope="module")
def java_classes(scratch):
    subprocess.run([need("javac"), "-d", scratch / "classes", CLIENTS / "Fetch.java"], check=True)
    return scratch / "classes"


@pytest.fixture
def java(sallyport, java_classes):
    shutil.copytree(java_classes, sallyport.work / "classes")
    return ["java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", "classes"]


@pytest.mark.parametrize("api", ["HttpClient", "HttpURLConnection"])
def test_java_unchanged(assert_works, client, java, api):
    if client.way == "proxy":
        client.flags += ["--source", "127.0.0.1"]
    assert_works(*java, "Fetch", api)


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
@pytest.mark.parametrize("api", ["HttpClient", "HttpURLConnection"])
def test_java_logs_in_to_the_proxy_only_when_its_program_does(assert_works, client, origin, java, api):
    assert "407" in client([*java, "Fetch", api, API + OURS]).stdout
    assert origin.connections == 0
    assert_works(*java, "-Dlogin=true", "Fetch", api)
