"""`session create --netns`, `session attach` and `session reattach`, on namespaces that another program made."""
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from support import PATIENCE, wait_for
from support.networks import JOB, Witness, as_root, assert_job_done, root_json, sh, switch_forwarding_on
from support.networks import own_host, routing_gateway  # noqa: F401
from support.program import read_line
from support.scenario import API, CURL_BEARER, OURS

pytestmark = pytest.mark.usefixtures("gateway")


@pytest.fixture
def box(networks):
    return networks.wired("box", 1)


def create(sallyport, path, *flags):
    return root_json(sallyport, "session", "create", "--policy", "policy", "--netns", path, *flags)


def held(sallyport):
    socket_path = sallyport.state / "admin.sock"
    return json.loads(sh(f"curl -sSf --unix-socket {socket_path} http://sallyport/v1/namespaces"))


def listeners(box):
    return box.sh("ss -Hlntu").splitlines()


def assert_closed(box):
    with box.socket() as client, pytest.raises(ConnectionRefusedError):
        client.connect(("198.18.0.1", 443))


def start_in_own_namespace(sallyport, script=""):
    """A process of the ordinary user in a new user and network namespace, as a rootless runtime makes."""
    process = sallyport.spawn(["unshare", "--map-root-user", "--net", "sh", "-c", f"echo ready; read go; {script}"],
                              stdin=-1)
    read_line(process.stdout)
    return process, f"/proc/{process.pid}/ns/net"


def test_the_main_job_through_a_gateway_with_no_privilege(sallyport, box, origin, resolver):
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{sallyport.gateways[0].process.pid}/status").read_text()
    session = create(sallyport, box.path)
    assert not [name for name in session["env"] if name.lower().endswith("_proxy")]
    assert_job_done(box.job(sallyport, session), origin, resolver)
    sallyport.wait_events({"status_detail": "account_not_allowed", "actor.session.uid": session["id"]})


def test_an_ordinary_user_attaches_a_namespace_of_their_own(sallyport, origin, resolver):
    process, path = start_in_own_namespace(sallyport, f". files/env; {JOB}")
    sallyport("session", "create", "--policy", "policy", "--netns", path, "--files", "files")
    assert_job_done(process.communicate("\n", PATIENCE)[0], origin, resolver)


def test_a_session_is_attached_after_it_was_made(sallyport, box, origin, resolver):
    session = sallyport.json("session", "create", "--policy", "policy", "--files", "files")
    for _ in range(2):
        assert root_json(sallyport, "session", "attach", session["id"], "--netns", box.path)["attached"]
        assert_job_done(box.job(sallyport, session), origin, resolver)
    wait_for(lambda: len(listeners(box)) == 6, "the first listeners to close")


def test_a_token_is_worth_nothing_in_another_namespace(sallyport, networks, box, origin):
    other = networks.namespace("other")
    ours, _ = create(sallyport, box.path), create(sallyport, other.path)
    curl = f"API_KEY={ours['env']['API_KEY']}; curl -sS --include --cacert {ours['ca_file']} {CURL_BEARER} {API}{OURS}"
    assert " 403" in other.sh(curl).splitlines()[0]
    assert origin.requests == []
    assert " 200" in box.sh(curl).splitlines()[0]


def test_other_devices_carry_nothing_in_or_out(sallyport, networks, box):
    far = networks.wired("far", 2)
    switch_forwarding_on()
    ways = [(networks.keep(Witness(networks.host)), box, "10.1.0.1", "fd00:1::1"),
            (networks.keep(Witness(far)), box, "10.2.0.2", "fd00:2::2"),
            (networks.keep(Witness(box)), networks.host, "10.1.0.2", "fd00:1::2")]
    for witness, *way in ways:
        witness.assert_reached(*way)
    create(sallyport, box.path)
    for witness, *way in ways:
        witness.assert_not_reached(*way)
    ways[2][0].assert_reached(box, "127.0.0.1", "::1", "10.1.0.2")


def test_a_device_that_is_added_later_carries_nothing(sallyport, networks):
    early, late = networks.wired("early", 1), networks.namespace("late")
    create(sallyport, late.path)
    sh(f"ip link add late type veth peer name eth0 netns {late.path}\n"
       "ip addr add 10.2.0.1/24 dev late; ip link set late up")
    late.sh("ip addr add 10.2.0.2/24 dev eth0; ip link set eth0 up")
    witness = networks.keep(Witness(networks.host))
    witness.assert_reached(early, "10.1.0.1")
    witness.assert_not_reached(late, "10.2.0.1")


def test_open_connections_and_raw_frames_stop(sallyport, networks, box):
    kind = 0x88b5  # The EtherType for experiments.
    server = networks.keep(socket.create_server(("10.1.0.1", 7000)))
    client = networks.keep(box.socket())
    client.connect(server.getsockname())
    accepted = networks.keep(server.accept()[0])
    raw_in = networks.keep(networks.host.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(kind)))
    raw_out = networks.keep(box.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
    everyone = ("eth0", kind, 0, 0, b"\xff" * 6)
    client.send(b"before")
    raw_out.sendto(b"before", everyone)
    assert accepted.recv(100) == raw_in.recv(100) == b"before"

    create(sallyport, box.path)
    client.send(b"after")
    with pytest.raises(OSError):
        raw_out.sendto(b"after", everyone)
    for receiver in (accepted, raw_in):
        receiver.settimeout(Witness.GRACE)
        with pytest.raises(TimeoutError):
            receiver.recv(100)


def test_a_namespace_is_known_by_its_cookie(sallyport, networks, box, origin, resolver):
    first = create(sallyport, box.path)
    resident = sallyport.spawn(["nsenter", f"--net={box.path}", "sh", "-c", "echo in; exec sleep 600"], user=0)
    read_line(resident.stdout)
    refused = as_root(sallyport, "session", "create", "--policy", "policy", "--netns", f"/proc/{resident.pid}/ns/net",
                      status=2)
    assert f"session {first['id']} already holds" in refused.stderr and "revoke it" in refused.stderr
    assert len(sallyport.json("session", "list")) == 1
    assert_job_done(box.job(sallyport, first), origin, resolver)

    old, = held(sallyport)
    box.delete()
    again = networks.namespace("box")
    second = create(sallyport, again.path)
    wait_for(lambda: [each["session"] for each in held(sallyport)] == [second["id"]], "the old one to be reaped")
    new, = held(sallyport)
    assert new["path"] == old["path"] and new["cookie"] != old["cookie"]
    assert_job_done(again.job(sallyport, second), origin, resolver)


@pytest.mark.parametrize("named_by", ["process", "mount"])
def test_a_dead_container_is_reaped(sallyport, networks, named_by):
    """The kernel deletes a veth when the last reference to its namespace goes."""
    if named_by == "process":
        process, path = start_in_own_namespace(sallyport)
        sh(f"ip link add box type veth peer name eth0 netns {process.pid}")
        end = process.kill
    else:
        box = networks.veth("box")
        path, end = box.path, box.delete
    session = create(sallyport, path)
    assert held(sallyport)[0]["watched"] and "box@" in sh("ip link")
    end()
    wait_for(lambda: "box@" not in sh("ip link"), "the namespace to be freed")
    assert held(sallyport) == [] and os.listdir(sallyport.state / "namespaces") == []
    assert sallyport.json("session", "show", session["id"])


def test_a_path_that_the_gateway_cannot_watch_is_reported(sallyport, networks, folder):
    (folder / "private").mkdir(0o700)
    hidden = networks.namespace("private/box")
    done = as_root(sallyport, "session", "create", "--policy", "policy", "--netns", hidden.path)
    assert "/proc/PID/ns/net" in done.stderr
    assert [(each["attached"], each["watched"]) for each in held(sallyport)] == [(True, False)]


def test_revocation_closes_the_namespace_and_frees_it(sallyport, box, origin, resolver):
    sallyport("session", "revoke", create(sallyport, box.path)["id"])
    wait_for(lambda: listeners(box) == [], "the listeners to close")
    assert_closed(box)
    assert_job_done(box.job(sallyport, create(sallyport, box.path)), origin, resolver)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_after_a_restart_nothing_gets_out_until_it_is_attached_again(sallyport, networks, box, origin, resolver, how):
    witness = networks.keep(Witness(networks.host))
    session = create(sallyport, box.path)
    assert_job_done(box.job(sallyport, session), origin, resolver)
    sallyport.gateways[0].stop(how)
    assert_closed(box)
    sallyport.serve()
    assert_closed(box)
    witness.assert_not_reached(box, "10.1.0.1", "fd00:1::1")
    assert "session reattach" in sallyport.gateways[1].log
    assert [(each["session"], each["attached"]) for each in held(sallyport)] == [(session["id"], False)]
    as_root(sallyport, "session", "reattach")
    assert_job_done(box.job(sallyport, session), origin, resolver)


def test_reattach_leaves_a_stranger_at_the_same_path_alone(sallyport, networks, box):
    create(sallyport, box.path)
    sallyport.gateways[0].stop()
    box.delete()
    stranger = networks.namespace("box")
    sallyport.serve()
    assert "no longer at" in as_root(sallyport, "session", "reattach").stderr
    assert listeners(stranger) == [] and stranger.sh("nft list ruleset") == ""


@pytest.mark.parametrize("fault, status, words", [("policy", 2, "no policy named"), ("session", 1, "no live session"),
                                                  ("gateway", 2, "sallyport serve")])
def test_a_failure_leaves_the_namespace_closed_and_no_session(sallyport, networks, box, fault, status, words):
    witness = networks.keep(Witness(networks.host))
    witness.assert_reached(box, "10.1.0.1")
    if fault == "gateway":
        sallyport.gateways[0].stop()
    command = ["attach", "nobody"] if fault == "session" else ["create", "--policy", "absent"]
    done = as_root(sallyport, "session", *command, "--netns", box.path, status=status)
    assert words in done.stderr and "closed until it is attached" in done.stderr
    witness.assert_not_reached(box, "10.1.0.1")
    assert fault == "gateway" or sallyport.json("session", "list") == []


def test_a_folder_in_use_is_kept_and_leaves_the_namespace_closed(sallyport, networks, box):
    witness, create = networks.keep(Witness(networks.host)), ["session", "create", "--policy", "policy", "--files", "f"]
    holder = sallyport.json(*create)
    tokens = (sallyport.work / "f/env").read_text()
    assert holder["id"] in sallyport(*create, status=2).stderr
    witness.assert_reached(box, "10.1.0.1")
    done = as_root(sallyport, *create, "--netns", box.path, status=2)
    assert holder["id"] in done.stderr and "closed until it is attached" in done.stderr
    witness.assert_not_reached(box, "10.1.0.1")
    assert (sallyport.work / "f/env").read_text() == tokens
    assert [each["id"] for each in sallyport.json("session", "list")] == [holder["id"]]


def test_errors_name_the_remedy_and_change_nothing(sallyport, networks, box):
    host = networks.host
    command = ["session", "create", "--policy", "policy", "--netns"]
    for path, words in [(host.path, "needs one of its own"), ("/etc/passwd", "such as /run/netns/NAME"),
                        ("/proc/self/ns/uts", "not a network namespace"), ("absent", "No such file")]:
        assert words in as_root(sallyport, *command, path, status=2).stderr
    assert "takes root or the user who made it" in sallyport(*command, box.path, status=2).stderr
    assert "--netns or --source" in sallyport("session", "attach", "any", status=2).stderr
    from_inside = sallyport.execute(["nsenter", f"--net={box.path}", sallyport.program, *command, host.path],
                                    user=0, status=2)
    assert "the gateway's own" in from_inside.stderr
    assert sh("nft list ruleset") == box.sh("nft list ruleset") == ""
    assert sallyport.json("session", "list") == []


def test_the_gateway_takes_only_listeners_of_the_namespace_named(sallyport, networks, box):
    session = sallyport.json("session", "create", "--policy", "policy")

    def sockets(namespace):
        three = [networks.keep(namespace.socket(socket.AF_INET, kind))
                 for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_STREAM)]
        for each in three:
            each.setblocking(False)
            each.bind(("127.0.0.1", 0))
        three[0].listen(), three[2].listen()
        return three

    ours = sockets(box)
    so_netns_cookie = 71
    cookie = int.from_bytes(ours[0].getsockopt(socket.SOL_SOCKET, so_netns_cookie, 8), "little")

    def put(given):
        body = json.dumps({"session": session["id"], "path": str(box.path), "inode": box.path.stat().st_ino})
        text = f"PUT /v1/namespaces/{cookie} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(sallyport.state / "admin.sock"))
            socket.send_fds(control, [text.encode()], [each.fileno() for each in given])
            return int(control.recv(4096).split()[1])

    assert [put(each) for each in ([], ours[:2], [ours[1], ours[0], ours[2]], sockets(networks.host))] == [400] * 4
    assert held(sallyport) == []
    assert put(ours) == 200
