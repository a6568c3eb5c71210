"""demo_origin.py CERT KEY LOG: the demonstration's HTTPS server. It prints its port, and logs each request."""
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CERT_FILE, KEY_FILE, LOG_FILE = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        with open(LOG_FILE, "a") as log:
            print(f"{self.command} {self.path}, Authorization: {self.headers['Authorization']}", file=log)

    def do_GET(self) -> None:
        body = b"hello from the server\n"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(CERT_FILE, KEY_FILE)
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
