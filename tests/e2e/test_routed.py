"""`route add|remove|list`: sandboxes with a network stack of their own, behind a veth or a tap."""
import fcntl
import json
import os
import select
import signal
import socket
import struct
import threading

import dns.message
import dns.rcode
import pytest

from support import PATIENCE
from support.networks import GATEWAY, Witness, as_root, assert_job_done, root_json, sh, switch_forwarding_on
from support.networks import own_host, routing_gateway  # noqa: F401

pytestmark = pytest.mark.usefixtures("gateway")
ONE, TWO = "10.200.0.2", "10.200.0.3"


class Cable:
    """Copies frames between a tap of the host and one of a namespace, as a virtual machine's monitor does."""
    TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454ca, 0x1002

    def __init__(self, name, namespace):
        self.ends, self.running = [self.tap(name), self.tap("eth0" + name)], True
        sh(f"ip link set eth0{name} netns {namespace.path} name eth0")
        self.thread = threading.Thread(target=self.copy)
        self.thread.start()

    def tap(self, name):
        end = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(end, self.TUNSETIFF, struct.pack("16sH22x", name.encode(), self.TAP_WITHOUT_HEADER))
        return end

    def copy(self):
        while self.running:
            for end in select.select(self.ends, [], [], 0.02)[0]:
                try:
                    os.write(sum(self.ends) - end, os.read(end, 65536))
                except OSError:  # The other end is down.
                    pass

    def close(self):
        self.running = False
        self.thread.join()
        for end in self.ends:
            os.close(end)


@pytest.fixture(params=["veth", "tap"])
def kind(request):
    return request.param


@pytest.fixture
def routed(request, networks, sallyport):
    """routed(name, source) makes a namespace behind a routed device: a veth, or in a test that names `kind`, each."""
    def route(name, source):
        if "kind" not in request.fixturenames or request.getfixturevalue("kind") == "veth":
            box = networks.veth(name)
            as_root(sallyport, "route", "add", name, "--source", source, "--netns", box.path)
            return box
        box = networks.namespace(name)
        networks.stack.callback(Cable(name, box).close)
        as_root(sallyport, "route", "add", name, "--source", source)
        box.sh(f"ip addr add {source}/32 dev eth0; ip link set eth0 up\n"
               f"ip route add {GATEWAY} dev eth0; ip route add default via {GATEWAY}")
        return box
    return route


def session_at(sallyport, source):
    return sallyport.json("session", "create", "--policy", "policy", "--source", source,
                          "--files", f"files-{source}")


def look_up(box, source, patience=PATIENCE):
    """The code of the resolver's answer to a query from that address."""
    with box.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(patience)
        client.bind((source, 0))
        client.sendto(dns.message.make_query("api.example.com", "A").to_wire(), (GATEWAY, 53))
        return dns.message.from_wire(client.recv(512)).rcode()


def pin_next_hop(box, device):
    """The sandbox needs no answer to ARP or neighbour discovery in order to send."""
    mac = sh(f"ip -brief link show {device}").split()[2]
    box.sh(f"ip neigh replace {GATEWAY} lladdr {mac} dev eth0; ip neigh replace fd00:9::1 lladdr {mac} dev eth0\n"
           "ip addr add fd00:9::2/64 dev eth0 nodad; ip route add default via fd00:9::1")


def host_state():
    return sh("nft list ruleset; ip -4 addr; ip -4 route show table all; grep -r . /proc/sys/net/ipv4/conf\n"
              "grep . /proc/sys/net/ipv6/conf/*/disable_ipv6; ip -brief link; ip link | sed -n /alias/p")


def test_the_main_job(sallyport, routed, kind, origin, resolver):
    box, session = routed("one", ONE), session_at(sallyport, ONE)
    assert_job_done(box.job(sallyport, session), origin, resolver)
    assert_job_done(box.job(sallyport, session, nameserver="192.0.2.53"), origin, resolver)
    assert box.sh(f"dig +tcp +short @{GATEWAY} api.example.com").startswith("198.1")
    assert root_json(sallyport, "route", "list") == [{"device": "one", "source": ONE, "state": "open"}]


@pytest.mark.parametrize("address, flags", [("0.0.0.0", []), ("[::]", []), ("0.0.0.0", ["--gateway", "10.200.0.1"])])
def test_listeners_on_every_address(sallyport, networks, origin, resolver, address, flags):
    sallyport.gateways[0].stop()
    sallyport.config["listen"].update(transparent=f"{address}:15001", dns=f"{address}:15053")
    sallyport.serve()
    box = networks.veth("one")
    added = root_json(sallyport, "route", "add", "one", "--source", ONE, "--netns", box.path, *flags)
    assert added["gateway"] == (flags[1] if flags else GATEWAY)
    assert_job_done(box.job(sallyport, session_at(sallyport, ONE), added["gateway"]), origin, resolver)


def test_an_address_is_served_only_while_a_session_holds_it(sallyport, routed, origin, resolver):
    box = routed("one", ONE)
    assert look_up(box, ONE) == dns.rcode.REFUSED
    session = sallyport.json("session", "create", "--policy", "policy", "--files", "files")
    sallyport("session", "attach", session["id"], "--source", ONE)
    assert_job_done(box.job(sallyport, session), origin, resolver)
    sallyport("session", "revoke", session["id"])
    assert look_up(box, ONE) == dns.rcode.REFUSED


@pytest.mark.parametrize("running", [True, False], ids=["up", "down"])
def test_nothing_is_forwarded_and_neither_host_nor_neighbour_is_reached(sallyport, networks, routed, kind, running):
    box, neighbour = routed("one", ONE), routed("two", TWO)
    far, free = networks.wired("far", 2), networks.wired("free", 3)
    session_at(sallyport, ONE)
    # What a container engine, or a careless operator, does later.
    switch_forwarding_on()
    sh("echo 0 > /proc/sys/net/ipv6/conf/one/disable_ipv6; ip addr add fd00:9::1/64 dev one nodad")
    pin_next_hop(box, "one")
    if not running:
        sallyport.gateways[0].stop(signal.SIGKILL)
    outside, host, beside, inside = (networks.keep(Witness(each)) for each in (far, networks.host, neighbour, box))
    outside.assert_reached(free, "10.2.0.2", "fd00:2::2")
    outside.assert_not_reached(box, "10.2.0.2", "fd00:2::2")
    host.assert_reached(free, GATEWAY, "10.2.0.1", "fd00:9::1")
    host.assert_not_reached(box, GATEWAY, "10.2.0.1", "fd00:9::1")
    beside.assert_reached(neighbour, TWO)
    beside.assert_not_reached(box, TWO)
    inside.assert_reached(box, ONE, "fd00:9::2")
    for sender in (free, networks.host):
        inside.assert_not_reached(sender, ONE, "fd00:9::2")


def test_another_sandbox_s_address_cannot_be_used(sallyport, networks, routed, kind):
    thief, owner, free = routed("one", ONE), routed("two", TWO), networks.wired("free", 3)
    session_at(sallyport, TWO)
    sh("for each in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 > $each; done")
    pin_next_hop(thief, "one")
    # Any answer would go to the owner.
    answers = networks.keep(owner.socket(socket.AF_INET, socket.SOCK_DGRAM))
    answers.bind((TWO, 5000))
    for number, (sender, port) in enumerate([(thief, 53), (thief, 15053), (free, 15053)]):
        sender.sh(f"ip addr replace {TWO}/32 dev eth0")
        with sender.socket(socket.AF_INET, socket.SOCK_DGRAM) as forged:
            forged.bind((TWO, 5000))
            forged.sendto(dns.message.make_query("docs.example.com", "A", id=number).to_wire(), (GATEWAY, port))
    assert look_up(thief, ONE) == dns.rcode.REFUSED
    with thief.socket() as forged, pytest.raises(TimeoutError):
        forged.bind((TWO, 0))
        forged.settimeout(Witness.GRACE)
        forged.connect(("198.18.0.1", 443))
    answers.sendto(dns.message.make_query("api.example.com", "A", id=99).to_wire(), (GATEWAY, 53))
    first = dns.message.from_wire(answers.recv(512))
    assert (first.id, first.rcode()) == (99, dns.rcode.NOERROR)


def test_a_restart_closes_the_way_out_and_opens_it_again(sallyport, routed, kind, origin, resolver):
    box, session = routed("one", ONE), session_at(sallyport, ONE)
    sallyport.gateways[0].stop(signal.SIGKILL)
    with box.socket() as client, pytest.raises(ConnectionRefusedError):
        client.connect(("198.18.0.1", 443))
    sallyport.serve()
    assert_job_done(box.job(sallyport, session), origin, resolver)


def test_udp_is_refused_at_once(routed):
    with routed("one", ONE).socket(socket.AF_INET, socket.SOCK_DGRAM) as client, pytest.raises(ConnectionRefusedError):
        client.connect(("198.18.0.1", 443))
        client.send(b"quic")
        client.recv(100)


def test_remove_leaves_nothing_behind(sallyport, networks, origin, resolver):
    boxes = {"one": networks.veth("one"), "two": networks.veth("two")}
    before = host_state()
    for name, source in (("one", ONE), ("two", TWO)):
        as_root(sallyport, "route", "add", name, "--source", source, "--netns", boxes[name].path)
    first, second = session_at(sallyport, ONE), session_at(sallyport, TWO)
    client = networks.keep(boxes["one"].socket())
    client.connect(("198.18.0.1", 443))
    assert ONE in sh("ss -Htn") and ONE in sh("cat /proc/self/net/nf_conntrack")

    assert first["id"] in as_root(sallyport, "route", "remove", "one").stderr
    assert [each["id"] for each in sallyport.json("session", "list")] == [second["id"]]
    assert ONE not in sh("ss -Htan; cat /proc/self/net/nf_conntrack; nft list ruleset")
    assert_job_done(boxes["two"].job(sallyport, second), origin, resolver)
    as_root(sallyport, "route", "remove", "two", "--keep-session")
    assert sallyport.json("session", "show", second["id"])
    assert host_state() == before
    assert "not routed" in as_root(sallyport, "route", "remove", "two").stderr
    assert root_json(sallyport, "route", "list") == []


def test_remove_keeps_the_address_until_its_session_is_revoked(sallyport, routed):
    box = routed("one", ONE)
    session_at(sallyport, ONE)
    sallyport.gateways[0].stop()
    assert "--keep-session" in as_root(sallyport, "route", "remove", "one", status=2).stderr
    assert root_json(sallyport, "route", "list")[0]["state"] == "closed"
    assert "NO-CARRIER" in box.sh("ip link show eth0")
    sh("ip link delete one")
    assert root_json(sallyport, "route", "list")[0]["state"] == "missing"
    sallyport.serve()
    as_root(sallyport, "route", "remove", "one")
    assert sh("nft list ruleset") == "" and sallyport.json("session", "list") == []


def test_adding_again_disturbs_nothing(sallyport, networks, routed):
    box = routed("one", ONE)
    session_at(sallyport, ONE)
    client = networks.keep(box.socket())
    client.connect(("198.18.0.1", 443))
    before = host_state()
    as_root(sallyport, "route", "add", "one", "--source", ONE, "--netns", box.path)
    assert host_state() == before and ONE in sh("ss -Htn state established")


def test_flushed_rules_are_reported_and_any_add_mends_them_all(sallyport, networks, routed, kind, origin, resolver):
    _, box, _ = routed("one", ONE), routed("two", TWO), routed("three", "10.200.0.4")
    session, doomed = session_at(sallyport, TWO), session_at(sallyport, "10.200.0.4")
    host = networks.keep(Witness(networks.host))
    sh("nft flush ruleset")
    host.assert_reached(box, GATEWAY)
    listed = as_root(sallyport, "route", "list", "--json", status=1)
    assert [each["state"] for each in json.loads(listed.stdout)] == ["unconfined"] * 3 and "route add" in listed.stderr

    assert doomed["id"] in as_root(sallyport, "route", "remove", "three").stderr and sh("ip link show three up") == ""
    as_root(sallyport, "route", "add", "one", "--source", ONE)
    assert root_json(sallyport, "route", "list") == [{"device": "one", "source": ONE, "state": "open"},
                                                     {"device": "two", "source": TWO, "state": "open"}]
    host.assert_not_reached(box, GATEWAY)
    assert_job_done(box.job(sallyport, session), origin, resolver)


def test_commands_at_once_give_an_address_to_one_device(sallyport):
    names = [f"tap{number}" for number in range(6)]
    sh("\n".join(f"ip tuntap add {name} mode tap" for name in names))
    adding = [sallyport.spawn([sallyport.program, "route", "add", name, "--source", f"10.200.0.{2 + number // 2}"],
                              user=0) for number, name in enumerate(names)]
    assert sorted(each.wait(PATIENCE) for each in adding) == [0, 0, 0, 2, 2, 2]
    assert [each["source"] for each in root_json(sallyport, "route", "list")] == [ONE, TWO, "10.200.0.4"]


def test_errors_name_the_remedy_and_change_nothing(sallyport, networks, routed):
    routed("one", ONE), networks.veth("spare"), networks.veth("port"), networks.wired("uplink", 2)
    sh("ip link add bridge0 type bridge; ip link set port master bridge0; ip route add default via 10.2.0.2")
    before = host_state()
    for arguments, words in [
            (["absent", "--source", TWO], "ip tuntap add"),
            (['x" }', "--source", TWO], "1 to 15 letters"),
            (["lo", "--source", TWO], "not a veth or tap"),
            (["port", "--source", TWO], "ip link set port nomaster"),
            (["uplink", "--source", TWO], "default route"),
            (["spare", "--source", ONE], "sallyport route remove one"),
            (["one", "--source", TWO], "sallyport route remove one"),
            (["spare", "--source", "10.2.0.1"], "address of this host"),
            (["spare", "--source", GATEWAY], "address of this host"),
            (["spare", "--source", TWO, "--netns", "/etc/passwd"], "/run/netns/NAME"),
            *((["spare", "--source", bad], "not an IPv4") for bad in ("fd00::2", "127.0.0.2", "198.18.0.1", "x"))]:
        assert words in as_root(sallyport, "route", "add", *arguments, status=2).stderr
    for command in (["add", "spare", "--source", TWO], ["remove", "one"], ["list"]):
        assert "as root" in sallyport("route", *command, status=2).stderr
    del sallyport.config["listen"]["dns"]
    assert "listen.dns" in as_root(sallyport, "route", "add", "spare", "--source", TWO, status=2).stderr
    assert host_state() == before
