"""A client of the control API on either listener, and the configuration that opens the one on TCP."""
import http.client
import json
import socket
import ssl

from . import PATIENCE
from .client import Reply
from .program import endpoint

TOKEN = "admin-token-5b1e0c77a94d42f6b3c8d1e2"
ADDRESS = "127.0.1.200"


def install_certificate(sallyport, authority):
    for name, path in zip(("admin.pem", "admin.key"), authority.issue(ADDRESS)):
        sallyport.write(name, path.read_bytes())


def open_admin(sallyport, authority):
    """Before `serve`. The listener's address is one that rules may reach, so only its being the gateway's closes it."""
    install_certificate(sallyport, authority)
    sallyport.set_secret("admin", TOKEN)
    sallyport.config["listen"]["admin"] = f"{ADDRESS}:0"
    sallyport.config["admin"] = {"cert": str(sallyport.work / "admin.pem"), "key": f"file://{sallyport.work}/admin.key",
                                 "tokens": {"ci": "store://admin"}}


class Control:
    """One connection."""

    def __init__(self, sock, headers=None):
        self.sock, self.headers = sock, headers or {}

    @classmethod
    def local(cls, gateway):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(PATIENCE)
        sock.connect(str(gateway.control))
        return cls(sock)

    @classmethod
    def remote(cls, gateway, authority, token=TOKEN, certificate=None):
        context = ssl.create_default_context(cafile=authority.file)
        if certificate:
            context.load_cert_chain(*certificate)
        plain = socket.create_connection(endpoint(gateway.ready["admin"]), PATIENCE)
        return cls(context.wrap_socket(plain, server_hostname=ADDRESS), token and {"Authorization": f"Bearer {token}"})

    def send(self, method, target, body=None, descriptors=()):
        content = b"" if body is None else json.dumps(body).encode()
        fields = {"Host": "sallyport", "Content-Length": len(content), **self.headers}
        head = f"{method} {target} HTTP/1.1\r\n" + "".join(f"{name}: {fields[name]}\r\n" for name in fields) + "\r\n"
        if descriptors:
            socket.send_fds(self.sock, [head.encode() + content], descriptors)
        else:
            self.sock.sendall(head.encode() + content)
        return self

    def reply(self, method="GET"):
        response = http.client.HTTPResponse(self.sock, method=method)
        response.begin()
        return Reply(response.status, response.headers, response.read().decode())

    def __call__(self, method, target, body=None, descriptors=()):
        return self.send(method, target, body, descriptors).reply(method)
