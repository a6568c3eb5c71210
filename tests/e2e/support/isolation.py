"""Cuts the suite's process, and so all that it starts, off from the machine's network and environment."""
import ctypes
import fcntl
import os
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

RESOLVER_ADDRESS = "127.0.0.53"
BASE_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
KEPT_VARIABLES = ("CI", "TERM", "COLUMNS", "SALLYPORT_TEST_PROGRAM", "SALLYPORT_TEST_TOOLS", "SALLYPORT_TEST_SEED",
                  "SALLYPORT_TEST_COUNT")

libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int

    def switch(self):
        """The arguments that make subprocess start a program as this user."""
        return {} if self.uid == os.getuid() else {"user": self.uid, "group": self.gid, "extra_groups": []}


ROOT = User("root", 0, 0)
# For root, an account that exists only in the suite's own view of /etc/passwd.
ORDINARY = User("tester", 54321, 54321) if os.getuid() == 0 else User("tester", os.getuid(), os.getgid())


def checked(result, what):
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source, target, kind=None, flags=0, options=None):
    words = [None if word is None else os.fsencode(word) for word in (source, target, kind, options)]
    checked(libc.mount(*words[:3], ctypes.c_ulong(flags), words[3]), f"mount {target}")


def unmount(target):
    checked(libc.umount2(os.fsencode(target), MNT_DETACH), f"umount {target}")


def cover(target, text, folder):
    """Shows `text` in place of a file of the machine, to this suite alone."""
    copy = folder / Path(target).name
    copy.write_text(text)
    mount(copy, target, flags=MS_BIND)


def enter(folder):
    """Moves this process, which must have one thread, to a network that has only loopback."""
    uid, gid = os.getuid(), os.getgid()
    checked(libc.unshare(CLONE_NEWNET | CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)), "unshare")
    if uid:
        # The user stays who they are: this process keeps its capabilities, and the programs it starts get none.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    mount(None, "/", flags=MS_REC | MS_PRIVATE)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")

    # A look-up that goes around the gateway's configured resolver is recorded too.
    if Path("/etc/resolv.conf").exists():
        cover("/etc/resolv.conf", f"nameserver {RESOLVER_ADDRESS}\n", folder)
    if uid == 0:
        account = f"{ORDINARY.name}:x:{ORDINARY.uid}:{ORDINARY.gid}::/home/{ORDINARY.name}:/bin/sh\n"
        cover("/etc/passwd", Path("/etc/passwd").read_text() + account, folder)
        cover("/etc/group", Path("/etc/group").read_text() + f"{ORDINARY.name}:x:{ORDINARY.gid}:\n", folder)

    kept = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    os.environ.clear()
    os.environ.update(BASE_ENVIRONMENT, HOME=str(folder), **kept)
