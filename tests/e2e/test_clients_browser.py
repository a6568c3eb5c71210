"""Headless Chromium, loading a page whose parts come from an allowed host, a refused path and a refused host."""
import pytest

from support import PYTHON, need
from support.programs import assert_denied, client_program
from support.registries import publish

CHROMIUM = ["chromium", "--headless", "--disable-gpu", "--disable-background-networking", "--user-data-dir=profile"]
# As docs/clients.md has it.
TRUST = ('mkdir -p ~/.pki/nssdb && '
         'certutil -d sql:$HOME/.pki/nssdb -A -n sallyport -t C,, -i "$NODE_EXTRA_CA_CERTS"')
SITE = "https://www.example.com/"
PAGE = """<!DOCTYPE html><link rel="icon" href="data:,"><p id="log"></p>
<script>const note = text => log.append(text)</script>
<script src="https://cdn.example.com/public/a.js"></script>
<script src="https://cdn.example.com/private/a.js" onerror="note(' path refused,')"></script>
<script src="https://unlisted.example.com/a.js" onerror="note(' host refused')"></script>"""


@pytest.fixture
def assert_loads(client, sallyport, origins):
    need("chromium")
    sallyport.policy("""
        allow:
          - {host: www.example.com, methods: GET}
          - {host: cdn.example.com, methods: GET, paths: "/public/**"}
        """)
    site, cdn, unlisted = (origins(f"{name}.example.com") for name in ("www", "cdn", "unlisted"))
    publish(site, "/", PAGE, "text/html")
    for origin, path in ((cdn, "/public/a.js"), (cdn, "/private/a.js"), (unlisted, "/a.js")):
        publish(origin, path, "note('script ran,')", "text/javascript")

    def check(command):
        assert site.connections == 0
        assert "script ran, path refused, host refused" in client(command).stdout
        assert (site.paths, cdn.paths, unlisted.connections) == (["/"], ["/public/a.js"], 0)
        assert_denied(sallyport, "path_not_allowed")
    return check


@pytest.mark.parametrize("client", ["run"], indirect=True)
def test_chromium_under_run(assert_loads):
    assert_loads([*CHROMIUM, "--dump-dom", SITE])


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
def test_chromium_with_a_session_known_by_its_address(assert_loads, client):
    need("certutil")
    client.flags += ["--source", "127.0.0.1"]
    command = [*CHROMIUM, "--dump-dom", SITE]
    untrusting = client(command, status=None)
    assert "ERR_CERT_AUTHORITY_INVALID" in untrusting.stdout + untrusting.stderr
    client.sh(TRUST)
    assert_loads(command)


@pytest.mark.parametrize("client", ["proxy"], indirect=True)
def test_chromium_logs_in_to_the_proxy_only_through_devtools(assert_loads, client, sallyport):
    need("certutil")
    client.sh(TRUST)
    client([*CHROMIUM, "--dump-dom", SITE], status=None)
    assert_denied(sallyport, "unknown_session")
    assert_loads([PYTHON, client_program(sallyport, "devtools.py"), SITE, *CHROMIUM])
