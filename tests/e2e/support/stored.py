"""What the tests of stored sessions share: a policy with budgets, and ways to spend them and to ask for a name."""
import dns.message
import dns.query
import dns.rcode

from . import PATIENCE
from .scenario import POLICY
from .wire import SOURCE, request, tunnel

BUDGETED = POLICY.replace("deny:", '  - {id: many, host: "*.many.example.com"}\ndeny:') + \
    "limits: {upload: 10000, hosts: 3}\n"


def upload(gateway, session, size):
    """The refusal's reason, or None."""
    link = tunnel(gateway, session)
    with link.sock:
        return link.send(request("/public/in", {"Content-Length": size}, "POST") + b"x" * size).reply().reason


def address_of_name(gateway, name, source=SOURCE):
    """The address, or the name of the error."""
    address, port = gateway.dns
    reply = dns.query.udp(dns.message.make_query(name, "A"), address, PATIENCE, port, source)
    return reply.answer[0][0].address if reply.answer else dns.rcode.to_text(reply.rcode())
