"""Both ends of HTTP/2 on python-h2, for what needs control of single frames and windows."""
import contextlib
import select
import socket
import socketserver
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.exceptions

from . import PATIENCE
from .resolver import serve_in_background


class Stream:
    """What the other end has sent. While `stalled`, its window is not reopened."""

    def __init__(self, peer, number):
        self.peer, self.number = peer, number
        self.fields, self.interim, self.trailers, self.body = None, [], None, bytearray()
        self.ended, self.reset, self.stalled, self.owed, self.sent = False, None, False, 0, 0

    @property
    def headers(self):
        return dict(self.fields)

    def wait(self, condition=None):
        """Until the stream has ended or is reset, unless another condition is given."""
        condition = condition or (lambda: self.ended)
        with self.peer.changed:
            assert self.peer.changed.wait_for(lambda: condition() or self.reset is not None or self.peer.over, PATIENCE)
        return self

    def head(self, fields, end=False):
        with self.peer.sending() as connection:
            connection.send_headers(self.number, list(fields.items()) if isinstance(fields, dict) else fields, end)
        return self

    def data(self, content, end=False):
        rest = memoryview(content)
        while rest:
            with self.peer.sending() as connection:
                self.wait(lambda: self.reset is None and connection.local_flow_control_window(self.number))
                size = min(len(rest), connection.local_flow_control_window(self.number), 16384)
                if not size:
                    raise ConnectionError("the stream is over")
                connection.send_data(self.number, bytes(rest[:size]))
            rest, self.sent = rest[size:], self.sent + size
        if end:
            with self.peer.sending() as connection:
                connection.end_stream(self.number)
        return self

    def reply(self, body=b"ok", status=200):
        self.head({":status": str(status)}).data(body, end=True)

    def abort(self, code):
        with self.peer.sending() as connection:
            connection.reset_stream(self.number, code)

    def resume(self):
        with self.peer.sending() as connection:
            self.stalled = False
            if self.owed and not self.ended:
                connection.increment_flow_control_window(self.owed, self.number)
            self.owed = 0


class Peer:
    def __init__(self, sock, opened=None):
        """With `opened`, it is a server, and calls that on a new thread for each stream."""
        self.sock, self.opened, self.streams, self.over = sock, opened, {}, False
        self.changed = threading.Condition()
        self.connection = h2.connection.H2Connection(h2.config.H2Configuration(
            opened is None, "latin-1", validate_outbound_headers=False, normalize_inbound_headers=False))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.sending() as connection:
            connection.initiate_connection()
            connection.increment_flow_control_window(1 << 30)

    @contextlib.contextmanager
    def sending(self):
        with self.changed:
            yield self.connection
            self.sock.settimeout(PATIENCE)
            self.sock.sendall(self.connection.data_to_send())

    def run(self):
        with contextlib.suppress(OSError, ValueError, h2.exceptions.ProtocolError):
            while select.select([self.sock], [], [], PATIENCE)[0] and self.receive():
                pass
        with self.changed:
            self.over = True
            self.changed.notify_all()

    def receive(self):
        with self.sending() as connection:
            self.sock.settimeout(0)
            try:
                received = self.sock.recv(65536)
            except ssl.SSLWantReadError:
                return True
            for event in connection.receive_data(received):
                self.note(event)
            self.changed.notify_all()
        return bool(received)

    def note(self, event):
        if isinstance(event, h2.events.RequestReceived):
            self.streams[event.stream_id] = Stream(self, event.stream_id)
        stream = self.streams.get(getattr(event, "stream_id", None))
        if isinstance(event, (h2.events.RequestReceived, h2.events.ResponseReceived)):
            stream.fields = event.headers
            if self.opened:
                threading.Thread(target=self.opened, args=[stream], daemon=True).start()
        elif isinstance(event, h2.events.InformationalResponseReceived):
            stream.interim.append(dict(event.headers))
        elif isinstance(event, h2.events.TrailersReceived):
            stream.trailers = dict(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            stream.body += event.data
            stream.owed += event.flow_controlled_length
            if not stream.stalled and stream.owed:
                with contextlib.suppress(h2.exceptions.ProtocolError, KeyError):
                    self.connection.increment_flow_control_window(stream.owed, stream.number)
                stream.owed = 0
        elif isinstance(event, h2.events.StreamEnded):
            stream.ended = True
        elif isinstance(event, h2.events.StreamReset) and stream:
            stream.reset = event.error_code


class Http2Client(Peer):
    def __init__(self, sock, session=None, host="api.example.com"):
        """On a connected socket; with a `session`, under TLS that trusts its CA."""
        self.host, self.scheme = host, "https" if session else "http"
        if session:
            context = ssl.create_default_context(cadata=session["ca_pem"])
            context.set_alpn_protocols(["h2"])
            sock = context.wrap_socket(sock, server_hostname=host)
            assert sock.selected_alpn_protocol() == "h2"
        super().__init__(sock)
        threading.Thread(target=self.run, daemon=True).start()

    def open(self, path, fields=(), method="GET", host=None, end=True, stalled=False):
        first = [(":method", method), (":scheme", self.scheme), (":authority", host or self.host), (":path", path)]
        with self.changed:
            number = self.connection.get_next_available_stream_id()
            stream = self.streams[number] = Stream(self, number)
            stream.stalled = stalled
            return stream.head(first + list(fields.items() if isinstance(fields, dict) else fields), end)

    def get(self, path, fields=(), **options):
        return self.open(path, fields, **options).wait()


class Http2Origin(socketserver.ThreadingTCPServer):
    """Speaks only HTTP/2. `routes` maps a path to handler(stream); any other path gets its request's body, or "ok"."""
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address, context=None):
        super().__init__((address, 443 if context else 80), None)
        self.context, self.requests, self.routes, self.peers = context, [], {}, []
        if context:
            context.set_alpn_protocols(["h2"])
        serve_in_background(self)

    @property
    def connections(self):
        return len(self.peers)

    @property
    def paths(self):
        return [stream.headers[":path"] for stream in self.requests]

    def finish_request(self, sock, _):
        with contextlib.suppress(OSError):
            with self.context.wrap_socket(sock, server_side=True) if self.context else sock as stream:
                peer = Peer(stream, self.serve)
                self.peers.append(peer)
                peer.run()

    def serve(self, stream):
        self.requests.append(stream)
        with contextlib.suppress(OSError, h2.exceptions.ProtocolError):
            self.routes.get(stream.headers[":path"], lambda _: stream.reply(bytes(stream.wait().body) or b"ok"))(stream)

    def stop(self):
        self.shutdown()
        self.server_close()
        for peer in self.peers:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(peer.sock, socket.SHUT_RDWR)
