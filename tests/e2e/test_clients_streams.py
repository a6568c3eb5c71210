"""grpcio and websockets, talking both ways with their own servers."""
import json

import pytest

from support import PYTHON
from support.programs import client_program, policy_with_token
from support.scenario import SECRET
from support.stream_servers import GrpcServer, WebSocketServer

TRAILERS = {"note": repr("the end"), "note-bin": repr(b"\x00\xff")}


@pytest.fixture
def grpc_server(sallyport, authority, address_of):
    policy_with_token(sallyport, 'allow: [{host: rpc.example.com, paths: "/demo.Echo/*", credential: api}]')
    server = GrpcServer(address_of("rpc.example.com"), *authority.issue("rpc.example.com"))
    yield server
    server.stop()


def call(client, *methods):
    """Calls them in turn on one channel."""
    done = client([PYTHON, client_program(client.sallyport, "grpc_calls.py"), "rpc.example.com:443", *methods])
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_grpc_streams_both_ways_and_keeps_errors_and_trailers(client, grpc_server):
    methods = ["/demo.Echo/Talk", "/demo.Echo/FailAtOnce", "/demo.Echo/FailLater"]
    assert call(client, *methods) == [
        {"answers": [True, True, True], "code": "OK", "details": "", "trailers": TRAILERS},
        {"answers": [], "code": "NOT_FOUND", "details": "nothing à voir", "trailers": TRAILERS},
        {"answers": [True], "code": "DATA_LOSS", "details": "100% lost", "trailers": TRAILERS}]
    assert grpc_server.seen == [(method, f"Bearer {SECRET}") for method in methods]


def test_a_refused_grpc_call_gets_a_status_and_the_channel_goes_on(client, grpc_server):
    refused, allowed = call(client, "/demo.Admin/Talk", "/demo.Echo/Talk")
    assert (refused["answers"], refused["code"]) == ([], "PERMISSION_DENIED")
    assert "path_not_allowed" in refused["details"]
    assert (allowed["answers"], allowed["code"]) == ([True, True, True], "OK")
    assert grpc_server.seen == [("/demo.Echo/Talk", f"Bearer {SECRET}")]


@pytest.fixture
def websocket_server(authority, address_of):
    server = WebSocketServer(address_of("live.example.com"), authority.server_context("live.example.com"))
    yield server
    server.stop()


def test_websockets(client, sallyport, websocket_server):
    policy_with_token(sallyport, """
allow:
  - {host: live.example.com, methods: WEBSOCKET, paths: /chat, credential: api}
  - {host: live.example.com, methods: GET, paths: /page, credential: api}
""")
    talk = [PYTHON, client_program(sallyport, "websocket_talk.py")]
    assert client([*talk, "wss://live.example.com/chat"]).stdout.splitlines() == [
        "chat", "welcome", "True", "True", "1000"], "compression is not offered where a secret is spent"
    assert client([*talk, "wss://live.example.com/page"]).stdout == "403 method_not_allowed\n"
    assert websocket_server.seen == [("/chat", f"Bearer {SECRET}")]
