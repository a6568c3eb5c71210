"""For generated requests, what a real nginx and a real Node take each to be is what the policy judged."""
import contextlib
import json
import os
import signal
import socket
from collections import Counter
from urllib.parse import unquote

import h2.exceptions
import pytest

from support import PATIENCE, need, wait_for, wire
from support.daemons import UNPACKED
from support.hostile_requests import Generator
from support.http2 import Http2Client, Stream
from support.program import lookup
from support.programs import client_program

SEED = int(os.environ.get("SALLYPORT_TEST_SEED", 1))
CONNECTIONS = int(os.environ.get("SALLYPORT_TEST_COUNT", 400))

# The digit is the HTTP version that the origin speaks. The first of each pair also listens without TLS.
HOSTS = ["nginx1.example.com", "nginx2.example.com", "node1.example.com", "node2.example.com"]
PLAIN_HOSTS = HOSTS[::2]
# Over HTTP/2, nginx 1.22 answers trailers by ending the connection, with the other requests on it.
NO_TRAILERS = ["nginx2.example.com"]
ORIGINS = HOSTS + ["http://" + host for host in PLAIN_HOSTS]
METHODS = ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"]
POLICY = f"""
allow:
  - {{host: {ORIGINS}, methods: {METHODS}, paths: /open/**}}
  - {{host: {ORIGINS}, methods: PUT}}
deny:
  - {{host: {ORIGINS}, paths: /open/shut/**}}
"""

# nginx reads a body only in order to pass it on, so it passes each to itself.
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr notice;
events {{}}
http {{
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    log_format seen escape=json '{{"address": "$server_addr", "host": "$host", "method": "$request_method", '
        '"target": "$request_uri", "path": "$uri", "body": "$request_body", "status": "$status"}}';
    server {{
        listen {http1}:80; listen {http1}:443 ssl; listen {http2}:443 ssl http2;
        ssl_certificate {certificate}; ssl_certificate_key {key};
        access_log {folder}/nginx.jsonl seen;
        underscores_in_headers on; client_body_buffer_size 64k; client_body_in_single_buffer on;
        location / {{ set $sink {http1}:81; proxy_pass http://$sink/; proxy_pass_request_headers off; }}
    }}
    server {{ listen {http1}:81; access_log off; return 200 ok; }}
}}
"""


class Witnesses:
    """The origins. Each writes a line for every request, or attempt at one, that reaches it."""

    def __init__(self, sallyport, authority, address_of):
        self.hosts = {address_of(host): host for host in HOSTS}
        nginx1, nginx2, node1, node2 = self.hosts
        certificate, key = authority.issue(*HOSTS)
        self.folder = sallyport.work
        config = sallyport.write("nginx.conf", NGINX.format(folder=self.folder, http1=nginx1, http2=nginx2,
                                                            certificate=certificate, key=key))
        unpacked = UNPACKED / "usr/sbin/nginx"
        # A copy, since the user may have no way into the checkout.
        nginx = sallyport.write("nginx", unpacked.read_bytes(), 0o755) if unpacked.exists() else need("nginx")
        node = [need("node"), client_program(sallyport, "witness.js"), certificate, key, node1, node2]
        log = self.folder / "origins.log"
        with log.open("a") as errors, (self.folder / "node.jsonl").open("w") as out:
            self.processes = [sallyport.spawn([nginx, "-e", "stderr", "-c", config], stderr=errors),
                              sallyport.spawn(node, stdout=out, stderr=errors)]
        wait_for(lambda: "listening" in log.read_text("latin-1") and (self.folder / "pid").exists(), log.read_text)

    def stop(self):
        """Returns the lines. Their text has one character for each byte."""
        for process in self.processes:
            process.send_signal(signal.SIGQUIT)
            assert process.wait(PATIENCE) == 0
        lines = [line for name, coding in (("nginx", "latin-1"), ("node", "utf-8"))
                 for line in (self.folder / f"{name}.jsonl").read_text(coding).split("\n") if line]
        return [{**record, "origin": self.hosts[record["address"]]} for record in map(json.loads, lines)]


def latin1(text):
    return text.encode("latin-1")


def send_http1(connection, generator, scheme, host, port, whole_url):
    requests = [generator.http1(scheme, host, port, whole_url) for _ in range(generator.random.randint(1, 5))]
    # Whatever the gateway still waits for, the ending gives it, and then something that it must hang up on.
    text = "".join(requests) + "\0" * 8 + "\r\n\r\n" + "\0" * 8
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection.sock:
        with contextlib.suppress(OSError):
            for piece in generator.pieces(text):
                connection.send(latin1(piece))
        connection.rest()
    return len(requests)


def send_http2(sock, session, generator, host):
    client = Http2Client(sock, session, host)
    client.connection.config.normalize_outbound_headers = False
    requests = [generator.http2(host) for _ in range(generator.random.randint(1, 4))]
    # The gateway may end a stream, or the connection, before all is sent.
    for request in requests:
        with client.changed, contextlib.suppress(OSError, h2.exceptions.ProtocolError):
            stream = Stream(client, client.connection.get_next_available_stream_id())
            stream.head([tuple(map(latin1, field)) for field in request.fields], not request.pieces)
            client.streams[stream.number] = stream
            for piece in request.pieces:
                stream.data(latin1(piece))
            if request.pieces and request.trailers:
                stream.head(request.trailers, end=True)
            elif request.pieces:
                stream.data(b"", end=True)
    for stream in client.streams.values():
        stream.wait()
    with contextlib.suppress(OSError):
        socket.socket.shutdown(client.sock, socket.SHUT_RDWR)
    return len(requests)


def send_all(gateway, generator, count):
    """Uses every way in, and returns how many requests were sent."""
    session, sent = gateway.session("--source", wire.SOURCE), 0
    for _ in range(count):
        way = generator.pick(["connect", "transparent", "proxy", "plain", "http2", "http2"])
        host = generator.pick(PLAIN_HOSTS if way in ("proxy", "plain") else HOSTS)
        if way == "http2":
            sent += send_http2(wire.Wire(gateway.transparent, wire.SOURCE).sock, session, generator, host)
        elif way in ("proxy", "plain"):
            connection = wire.Wire(gateway.proxy if way == "proxy" else gateway.transparent, wire.SOURCE)
            sent += send_http1(connection, generator, "http", host, 80, way == "proxy")
        else:
            connection = (wire.tunnel if way == "connect" else wire.routed)(gateway, session, host)
            sent += send_http1(connection, generator, "https", host, 443, False)
    return sent


def judged(event):
    return (lookup(event, "dst_endpoint.hostname"),
            lookup(event, "http_request.http_method") or lookup(event, "unmapped.method"),
            lookup(event, "http_request.url.path"))


def seen(record):
    """In the spelling of an event."""
    path = record["target"].partition("?")[0]
    return record["host"], record["method"], latin1(path).decode("utf-8", "backslashreplace")


def is_permitted(record):
    """The policy once more, on the path as the origin has resolved it."""
    path = record["path"] if record["origin"].startswith("nginx") else unquote(record["path"])
    segments = [segment for segment in path.split("/") if segment]
    method = record["method"].upper()
    return (method == "PUT" or method in METHODS and segments[:1] == ["open"]) and segments[:2] != ["open", "shut"]


def served(event):
    return lookup(event, "http_response.code") == 200 and event["status_id"] == 1


def disagreements(events, records, bodies):
    """Each as (kind, evidence)."""
    waiting = {judged(event): event for event in events if lookup(event, "dst_endpoint.ip")}
    found, unread = [], Counter()
    for record in records:
        if record["status"] != "200":
            unread[record["origin"]] += 1
            continue
        event = waiting.pop(seen(record), None)
        if event is None or record["host"] != record["origin"]:
            found.append(("not judged", record))
        elif (len(record["body"]) != (lookup(event, "traffic.bytes_out") or 0)
              or record["body"] != bodies.get(record["target"].partition("?")[0], record["body"])):
            found.append(("other body", (record, event)))
        if not is_permitted(record):
            found.append(("not permitted", record))
    found += [("not seen", event) for event in waiting.values() if served(event)]
    # What an origin turns away, or gets only part of, must be one of the requests that failed.
    return found + [("stray bytes", [each for each in records if each["origin"] == host and each["status"] != "200"])
                    for host in unread - Counter(host for host, _, _ in waiting)]


def kinds(*arguments):
    return {kind for kind, _ in disagreements(*arguments)}


@pytest.fixture
def witnesses(sallyport, authority, address_of):
    return Witnesses(sallyport, authority, address_of)


def run_trial(sallyport, witnesses, policy, generator, count):
    sallyport.policy(policy)
    sallyport.config["listen"]["transparent"] = "127.0.0.1:0"
    sallyport.config["limits"]["denials_per_second"] = 100_000
    gateway = sallyport.serve()
    sent = send_all(gateway, generator, count)
    assert gateway.stop() == 0
    return sent, [event for event in sallyport.events() if event["class_uid"] == 4002], witnesses.stop()


def test_origins_see_what_the_policy_judged(sallyport, witnesses):
    generator = Generator(SEED, NO_TRAILERS)
    sent, events, records = run_trial(sallyport, witnesses, POLICY, generator, CONNECTIONS)
    reasons = Counter(event.get("status_detail", "allowed") for event in events)
    print(f"seed {SEED}: {sent} requests sent, {sum(map(served, events))} served; {dict(reasons)}")
    assert disagreements(events, records, generator.bodies) == []

    # Refusing everything would agree too.
    assert sum(map(served, events)) > sent / 3
    pairs = {(lookup(event, "http_request.version"), judged(event)[0]) for event in events if served(event)}
    assert pairs >= {(version, host) for version in ("1.1", "2") for host in HOSTS}
    assert {"malformed_request", "authority_mismatch", "method_not_allowed", "denied_by_rule"} <= set(reasons)

    # Each way in which an origin could differ is noticed.
    record = next(each for each in records if each["status"] == "200" and each["body"])
    others = [each for each in records if each is not record]
    for change, kind in [({"host": "other.example.com"}, "not judged"), ({"method": "PATCH"}, "not judged"),
                         ({"target": "/open/other"}, "not judged"), ({"path": "/shut"}, "not permitted"),
                         ({"body": record["body"][:-1]}, "other body"), ({"status": "400"}, "not seen")]:
        assert kind in kinds(events, [*others, {**record, **change}], generator.bodies)


def test_a_gateway_that_lets_too_much_through_is_noticed(sallyport, witnesses):
    for address, host in witnesses.hosts.items():
        if host in PLAIN_HOSTS:
            around = wire.Wire((address, 80)).send(wire.request("/open/around", host=host) + b"junk\0\r\n\r\n")
            with around.sock:
                around.rest()
    generator = Generator(1, NO_TRAILERS)
    _, events, records = run_trial(sallyport, witnesses, "mode: observe\n" + POLICY, generator, 60)
    found = disagreements(events, records, generator.bodies)
    assert "not permitted" in {kind for kind, _ in found}
    assert {record["origin"] for kind, record in found if kind == "not judged"} == set(PLAIN_HOSTS)
