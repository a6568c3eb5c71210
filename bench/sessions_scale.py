"""Making and holding many sessions, and attaching many namespaces."""
import argparse
import base64
import json
import os
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from rig import PATH, BenchError
from sessions_site import (BULK_PATH, FORBIDDEN_PATH, PATIENCE_S, PROXY, QUIET_NAME, REPLY, Connection, Session, Site,
                           verdict)

TARGET_PER_SECOND = 1000
TARGET_KIB = 10
ENDINGS = 10
# The default of limits.idle_origin_timeout, and the time until free memory is next given back.
POOL_EMPTIES_S = 36


def create(site: Site, numbers: range) -> list[bytes]:
    replies = []
    with closing(site.control()) as connection:
        for number in numbers:
            body = json.dumps({"policy": "sandbox", "tenant": f"tenant-{number % 100}", "params": {"org": "acme"},
                               "labels": {"job": f"job-{number}", "pool": "default"}})
            request = f"POST /v1/sessions HTTP/1.1\r\nHost: sallyport\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            replies.append(connection.exchange(request.encode(), 201))
    return replies


def tunnel(site: Site, session: Session) -> Connection:
    url = urlsplit(session.proxy_url)
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    plain = Connection(socket.create_connection(PROXY, PATIENCE_S))
    plain.exchange(f"CONNECT {QUIET_NAME}:443 HTTP/1.1\r\nHost: {QUIET_NAME}:443\r\n"
                   f"Proxy-Authorization: Basic {login}\r\n\r\n".encode(), 200)
    plain.reader.close()
    return site.secure(plain.sock)


def use(site: Site, session: Session) -> None:
    with closing(tunnel(site, session)) as connection:
        connection.fetch(session)


def ending(site: Site, _options: argparse.Namespace) -> bool:
    """From the start of `session revoke`, or from the moment of expiry, until a download that is not read is closed."""
    def seconds(expires: bool) -> float:
        began = time.monotonic()
        session = site.session("--ttl", "1s" if expires else "1h")
        with closing(tunnel(site, session)) as connection:
            connection.sock.sendall(f"GET {BULK_PATH} HTTP/1.1\r\nHost: {QUIET_NAME}\r\n"
                                    f"Authorization: Bearer {session.token}\r\n\r\n".encode())
            connection.reader.readline()
            began = began + 1 if expires else time.monotonic()
            if not expires:
                site.rig.call(*site.command, "session", "revoke", session.id)
            while site.rig.call("ss", "--no-header", "--tcp", "state", "established", f"sport = :{PROXY[1]}"):
                if time.monotonic() > began + PATIENCE_S:
                    raise BenchError("a stream outlives its session")
                time.sleep(0.005)
        return time.monotonic() - began

    revoked, expired = (max(seconds(expires) for _ in range(ENDINGS)) for expires in (False, True))
    print(f"A stream ends at most {revoked * 1000:.0f} ms after revocation and {expired * 1000:.0f} ms after expiry, "
          f"in {ENDINGS} tries of each: {verdict(max(revoked, expired) < 1)}")
    return max(revoked, expired) < 1


def live(site: Site, options: argparse.Namespace) -> bool:
    count, callers = int(options.sessions), int(options.callers)
    first = site.session()
    use(site, first)
    empty = site.resident_kib()

    def kib_each() -> float:
        return (site.resident_kib() - empty) / count

    began = time.monotonic()
    with ThreadPoolExecutor(callers) as pool:
        shares = list(pool.map(lambda start: create(site, range(start, count, callers)), range(callers)))
    rate = count / (time.monotonic() - began)
    sessions = [Session.parse(reply) for share in shares for reply in share]
    disk = site.rig.call("findmnt", "--noheadings", "--output", "FSTYPE", "--target", str(site.state)).split()[-1]
    print(f"{count} sessions made by {callers} callers, stored on {disk}: {rate:.0f} a second "
          f"(target {TARGET_PER_SECOND}): {verdict(rate >= TARGET_PER_SECOND)}")
    unused = kib_each()
    print(f"Memory for each, unused: {unused:.2f} KiB (target {TARGET_KIB}): {verdict(unused < TARGET_KIB)}",
          flush=True)

    for session in sessions:
        use(site, session)
    print(f"Just after one request each, with origin connections pooled: {kib_each():.2f} KiB", flush=True)
    time.sleep(POOL_EMPTIES_S)
    used = kib_each()
    print(f"Once those have closed: {used:.2f} KiB (target {TARGET_KIB}): {verdict(used < TARGET_KIB)}", flush=True)

    site.gateway.kill()
    site.gateway.wait()
    began = time.monotonic()
    site.gateway = site.start_gateway()
    started = time.monotonic()
    listed = {each["id"] for each in site.live_sessions()}
    print(f"After SIGKILL, a start takes {started - began:.2f} s, "
          f"and `session list` {time.monotonic() - started:.2f} s")
    if listed != {session.id for session in (first, *sessions)}:
        raise BenchError(f"the restarted gateway has {len(listed)} sessions, not those that were made")
    use(site, sessions[-1])
    return rate >= TARGET_PER_SECOND and max(unused, used) < TARGET_KIB


def new_namespace(site: Site) -> str:
    holder = site.rig.start(site.rig.load_core, "unshare", "--net", "sh", "-c", "echo; exec sleep infinity")
    if holder.stdout is None or not holder.stdout.readline():
        raise BenchError("cannot make a network namespace")
    return f"/proc/{holder.pid}/ns/net"


def start_job(site: Site, namespace: str, session: Session) -> "subprocess.Popen[str]":
    """With no proxy settings, curl asks for its own account and then for another's."""
    return site.rig.start(site.rig.load_core, "nsenter", f"--net={namespace}", "curl", "--disable", "--silent",
                          "--show-error", "--noproxy", "*", "--max-time", str(PATIENCE_S),
                          "--cacert", str(site.ca_file), "--write-out", "%{http_code}\n",
                          "--header", f"Authorization: Bearer {session.token}",
                          f"https://{QUIET_NAME}{PATH}", f"https://{QUIET_NAME}{FORBIDDEN_PATH}")


def attached(site: Site, options: argparse.Namespace) -> bool:
    resolver = site.rig.write("resolv.conf", "nameserver 127.0.0.1\n")
    site.rig.call("mount", "--bind", str(resolver), "/etc/resolv.conf")
    namespaces = [new_namespace(site) for _ in range(options.namespaces)]
    use(site, site.session())
    empty, descriptors = site.resident_kib(), len(os.listdir(f"/proc/{site.gateway.pid}/fd"))
    sessions, waits = [], []
    for namespace in namespaces:
        began = time.monotonic()
        sessions.append(site.session("--netns", namespace))
        waits.append(time.monotonic() - began)
    descriptors = len(os.listdir(f"/proc/{site.gateway.pid}/fd")) - descriptors
    print(f"{len(namespaces)} namespaces attached: `session create --netns` takes "
          f"{statistics.median(waits) * 1000:.0f} ms (median), and each costs the gateway "
          f"{(site.resident_kib() - empty) / len(namespaces):.1f} KiB and {descriptors / len(namespaces):.1f} "
          "descriptors", flush=True)

    began = time.monotonic()
    jobs = [start_job(site, *pair) for pair in zip(namespaces, sessions)]
    outputs = [job.communicate(timeout=2 * PATIENCE_S)[0] for job in jobs]
    right = sum(out.startswith(f"{REPLY.decode()}200\n") and "account_not_allowed" in out and out.endswith("403\n")
                for out in outputs)
    print(f"The job in all at once: {right} of {len(jobs)} right, in {time.monotonic() - began:.1f} s: "
          f"{verdict(right == len(jobs))}")
    return right == len(jobs)
