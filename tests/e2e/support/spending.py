"""Spends a credential named `api` through `serve`, and tells what the origin got."""
import json

from . import wait_for
from .wire import bearer, tunnel


def offer(sallyport, credential, **rule):
    """A policy whose one credential, given as a reference or in full, is for api.example.com."""
    credential = {"secret": credential} if isinstance(credential, str) else credential
    rules = [{"host": "api.example.com", "credential": "api", **rule}, {"host": "docs.example.com"}]
    sallyport.policy(f"credentials: {json.dumps({'api': {'env': 'API_KEY', **credential}})}\n"
                     f"allow: {json.dumps(rules)}\n")


class Spender:
    def __init__(self, gateway, origin, *flags):
        self.gateway, self.origin, self.session = gateway, origin, gateway.session(*flags)

    def __call__(self, path="/x", headers=None):
        """The secret that reached the origin, or None if it was unavailable and nothing did."""
        before = len(self.origin.requests)
        wire = tunnel(self.gateway, self.session)
        with wire.sock:
            reply = wire.get(path, {**bearer(self.session), **(headers or {})})
        if reply.status == 200:
            return self.origin.requests[-1].headers["Authorization"].removeprefix("Bearer ")
        assert (reply.status, reply.reason, len(self.origin.requests)) == (503, "secret_unavailable", before), reply
        return None

    def until(self, wanted):
        wait_for(lambda: self() == wanted, lambda: f"{wanted}\n{self.gateway.log}")

    def at_once(self, count):
        """The secrets that reach the origin when this many requests are sent before any reply is read."""
        wires = [tunnel(self.gateway, self.session) for _ in range(count)]
        token = self.session["tokens"]["api"]
        for wire in wires:
            wire.send(f"GET /x HTTP/1.1\r\nHost: api.example.com\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
        assert [wire.reply().status for wire in wires] == [200] * count, self.gateway.log
        return {seen.headers["Authorization"].removeprefix("Bearer ") for seen in self.origin.requests[-count:]}


def reply_json(exchange, value, status=200):
    exchange.reply(json.dumps(value).encode(), status, {"Content-Type": "application/json"})
