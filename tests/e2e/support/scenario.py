"""The policy and the secret that most tests share, and one way to send a request with either curl or Python."""
import base64
import json
import shlex

from . import PYTHON
from .client import last_reply

SECRET = "real-secret-7f3a9c41d2e8"
API = "https://api.example.com"
OURS = "/orgs/acme/x"
BEARER = {"Authorization": "Bearer $API_KEY"}
CURL_BEARER = '-H "Authorization: Bearer $API_KEY"'

POLICY = """
params:
  org: {default: acme}
credentials:
  api: {secret: "store://api", env: API_KEY, in: ["header:Authorization", "header:X-Api-Key", "query:key"]}
allow:
  - id: orgs
    host: api.example.com
    methods: [GET, POST, PUT]
    paths: ["/orgs/{account}/**"]
    accounts: ["${org}"]
    credential: api
  - {id: search, host: api.example.com, paths: /search, query: {scope: public}}
  - {id: small, host: api.example.com, paths: /small, max_body: 1KiB}
  - {id: public, host: api.example.com, paths: "/public/**"}
  - {id: docs, host: [docs.example.com, "http://plain.example.com", inner.example.com]}
deny:
  - {id: members, host: api.example.com, paths: "/orgs/*/members/**"}
"""

# Prints the reply as `curl --include` does.
PYTHON_CLIENT = """
import base64, json, os, sys, urllib.error, urllib.request
method, url, headers, login, body = json.loads(os.path.expandvars(sys.argv[1]))
if login:
    headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
try:
    reply = urllib.request.urlopen(urllib.request.Request(url, body and body.encode(), headers, method=method))
except urllib.error.HTTPError as refusal:
    reply = refusal
print(f"HTTP/1.1 {reply.status}", *(f"{name}: {value}" for name, value in reply.headers.items()), "", sep="\\n")
print(reply.read().decode(), end="")
"""


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def send(client, tool, url, method="GET", headers=None, login=None, body=None):
    """The reply to one request. Variables such as $API_KEY are expanded where the client runs."""
    headers = headers or {}
    if tool == "python":
        done = client([PYTHON, "-c", PYTHON_CLIENT, json.dumps([method, url, headers, login, body])])
        return last_reply(done.stdout)
    words = ["--path-as-is", "-X", method, f'"{url}"', *(f'-H "{name}: {headers[name]}"' for name in headers)]
    if login:
        words.append(f'-u "{login}"')
    if body:
        words.append(f"--data-binary {shlex.quote(body)}")
    return client.curl(" ".join(words), status=0)


def assert_refused(reply, status, reason):
    assert (reply.status, reply.reason) == (status, reason), reply
    assert reply.headers["Proxy-Status"]
    assert reply.json()["reason"] == reason
    assert reply.json()["message"] and reply.json()["request_id"]
    assert SECRET not in f"{reply.headers}{reply.body}"


def assert_nothing_left(resolver, *origins):
    assert resolver.queries == []
    assert [origin.connections for origin in origins] == [0] * len(origins)


def files_holding(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if any(text.encode() in path.read_bytes() for text in texts)]
