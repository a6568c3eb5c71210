"""An HTTP/1.1 origin that records its connections and requests.

A path with no route of its own is answered by its last segment:

    echo                the request's method, target, fields, and its body's size and hash, as JSON
    bytes?size=N        the first N bytes of `pattern`, with a length, or in chunks with `&chunked=1`
    anything else       "ok"
"""
import contextlib
import hashlib
import http.server
import json
import random
import socket
import socketserver
from dataclasses import dataclass, field
from email.message import Message
from urllib.parse import parse_qs, urlsplit

from . import PATIENCE
from .resolver import serve_in_background

KEPT_BODY = 32 << 20
# Its length is prime, so a buffer that is lost, repeated or moved changes the hash.
BLOCK = random.Random(1).randbytes(1_000_003)


def pattern(size):
    for offset in range(0, size, len(BLOCK)):
        yield BLOCK[:size - offset]


def sha256_of(pieces):
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


@dataclass
class Request:
    """Recorded when its head arrives. The body's fields are filled as it is read."""
    method: str
    target: str
    headers: Message
    connection: int
    body: bytearray = field(default_factory=bytearray, repr=False)  # Up to KEPT_BODY.
    size: int = 0
    sha256: str = ""  # Empty until the body is complete.

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.target).query)


class Exchange(http.server.BaseHTTPRequestHandler):
    """What a route gets: `seen` is the request; `reply`, `stream` or `wfile` answer it."""
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, sock, peer, server, number):
        self.number = number
        super().__init__(sock, peer, server)

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def serve(self):
        self.seen = Request(self.command, self.path, self.headers, self.number)
        self.server.requests.append(self.seen)
        route, early = self.server.routes.get(self.seen.path, (Exchange.built_in, False))
        if not early:
            self.read_body()
        route(self)

    def exactly(self, size):
        while size:
            piece = self.rfile.read1(min(size, 1 << 20))
            if not piece:
                raise ConnectionError("the body is cut off")
            size -= len(piece)
            yield piece

    def body_pieces(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield from self.exactly(int(self.headers["Content-Length"] or 0))
            return
        while True:
            line = self.rfile.readline()
            if not line.endswith(b"\r\n"):
                raise ConnectionError("the body is cut off")
            size = int(line.split(b";")[0], 16)
            if size == 0:
                break
            yield from self.exactly(size)
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass

    def read_body(self):
        digest = hashlib.sha256()
        for piece in self.body_pieces():
            digest.update(piece)
            self.seen.size += len(piece)
            self.seen.body += piece[:KEPT_BODY - len(self.seen.body)]
        self.seen.sha256 = digest.hexdigest()

    def head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body=b"", status=200, headers=None):
        self.head(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, status=200, headers=None):
        """Sends each piece as a chunk, as soon as the iterator gives it."""
        self.head(status, {"Transfer-Encoding": "chunked", **(headers or {})})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def built_in(self):
        seen = self.seen
        name = seen.path.rpartition("/")[2]
        if name == "echo":
            self.reply(json.dumps({"method": seen.method, "target": seen.target, "headers": dict(seen.headers),
                                   "size": seen.size, "sha256": seen.sha256}).encode())
        elif name == "bytes" and "chunked" in seen.query:
            self.stream(pattern(int(seen.query["size"][0])))
        elif name == "bytes":
            size = int(seen.query["size"][0])
            self.head(200, {"Content-Length": size})
            self.wfile.writelines(pattern(size))
        else:
            self.reply(b"ok")


class Origin(socketserver.ThreadingTCPServer):
    """`requests` lists what arrived; `connections` counts accepted sockets, also those that sent nothing."""
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, address, port, context=None):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), Exchange)
        self.address, self.port, self.context = address, self.server_address[1], context
        self.requests, self.routes, self.connections, self.open_sockets = [], {}, 0, set()
        serve_in_background(self)

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def route(self, path, handler, early=False):
        """Calls handler(exchange) for a path, after reading the body unless `early`."""
        self.routes[path] = handler, early

    def script(self, path, raw, close=True):
        """Answers a path with exactly these bytes. Closing sends no TLS close_notify."""
        def answer(exchange):
            exchange.wfile.write(raw)
            exchange.close_connection = close
        self.route(path, answer)

    def get_request(self):
        sock, peer = super().get_request()
        self.connections += 1
        return sock, (peer, self.connections)

    def finish_request(self, sock, numbered_peer):
        peer, number = numbered_peer
        # A peer that leaves or refuses the certificate is an outcome that tests read from the records.
        with contextlib.suppress(OSError):
            sock.settimeout(PATIENCE)
            with self.context.wrap_socket(sock, server_side=True) if self.context else sock as stream:
                self.open_sockets.add(stream)
                try:
                    Exchange(stream, peer, self, number)
                finally:
                    self.open_sockets.discard(stream)

    def drop_connections(self):
        for stream in list(self.open_sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(stream, socket.SHUT_RDWR)

    def stop(self):
        self.shutdown()
        self.server_close()
        self.drop_connections()
