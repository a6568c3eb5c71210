"""The main job from a QEMU guest on a tap, under software emulation. tests/e2e/unpack-kernel turns it on."""
import json
import lzma
import re
import shutil
from pathlib import Path

import pytest

from support import PATIENCE, REPOSITORY, need
from support.networks import GATEWAY, JOB, Witness, as_root, assert_job_done, sh, switch_forwarding_on
from support.networks import own_host, routing_gateway  # noqa: F401

KERNEL = REPOSITORY / "build/kernel"
SOURCE = "10.200.0.2"
# In the order of their dependencies. A kernel may have any of them built in.
MODULES = ["virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "failover",
           "net_failover", "virtio_net"]
# A container cannot be rooted in the initramfs, so the guest first moves to a tmpfs.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir /new; mount -t tmpfs root /new
for each in /*; do [ $each = /new ] || cp -a $each /new; done
exec switch_root /new /bin/sh -c 'mount -t devtmpfs dev /dev; mount -t proc proc /proc; sh /main 2>&1 | tr -d "\\r"
  poweroff -f'
"""
NETWORK = f"""
ip link set lo up
ip addr add {SOURCE}/32 dev eth0
ip link set eth0 up
ip route add {GATEWAY} dev eth0
ip route add default via {GATEWAY}
"""
SANDBOX = f"""
export PATH=/usr/bin:/bin
. /run/sallyport/env
echo BEGIN
{JOB}
echo END
for address in {GATEWAY} 10.2.0.2; do curl -s -m 10 http://$address:{Witness.PORT}/ | grep -c host_not_allowed; done
"""
# Debian's runsc is older than some kernels allow (see test_containers.py), but fits the guest's.
IN_GVISOR = f"""
unshare -n sleep 1000 >/dev/null 2>&1 &
while [ "$(readlink /proc/$!/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.1; done
ip link set eth0 netns $!
nsenter -t $! -n sh -c '{NETWORK}'
sed -i "s/PID/$!/" /config.json
runsc --ignore-cgroups --platform=ptrace run --bundle / job
"""
BUNDLE = {"ociVersion": "1.0.2", "root": {"path": "/", "readonly": True},
          "process": {"cwd": "/", "env": ["PATH=/bin"], "args": ["/bin/sh", "-c", "dmesg; sh /sandbox"]},
          "linux": {"namespaces": [{"type": "network", "path": "/proc/PID/ns/net"}]}}


def make_initramfs(root, in_gvisor):
    """BusyBox, and the machine's curl and getent with their libraries."""
    for folder in ("bin", "dev", "etc", "modules", "proc", "tmp"):
        (root / folder).mkdir(parents=True)
    programs = ["/usr/bin/curl", "/usr/bin/getent"]
    for path in {*programs, *re.findall(r"(/\S+) \(0x", sh(f"ldd {' '.join(programs)}"))}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    for name in ["busybox", "runsc"] if in_gvisor else ["busybox"]:
        shutil.copy(need(name), root / "bin")
    for number, name in enumerate(MODULES):
        for module in KERNEL.rglob(f"{name}.ko*"):
            content = module.read_bytes()
            (root / f"modules/{number}.ko").write_bytes(lzma.decompress(content) if module.suffix == ".xz" else content)
    for name, text in {"init": INIT, "main": IN_GVISOR if in_gvisor else NETWORK + "sh /sandbox", "sandbox": SANDBOX,
                       "config.json": json.dumps(BUNDLE), "etc/resolv.conf": f"nameserver {GATEWAY}\n"}.items():
        (root / name).write_text(text)
    (root / "init").chmod(0o755)
    sh(f"cd {root}; find . | busybox cpio -o -H newc > {root}.cpio")
    return Path(f"{root}.cpio")


@pytest.mark.skipif(not KERNEL.exists(), reason="run tests/e2e/unpack-kernel, and install deploy/packages/guest.txt")
@pytest.mark.parametrize("in_gvisor", [False, True], ids=["plain", "gvisor"])
def test_the_main_job_in_a_virtual_machine(sallyport, gateway, networks, folder, origin, resolver, in_gvisor):
    witnesses = [networks.keep(Witness(each)) for each in (networks.host, networks.wired("far", 2))]
    sh("ip tuntap add tap0 mode tap")
    as_root(sallyport, "route", "add", "tap0", "--source", SOURCE)
    switch_forwarding_on()
    as_root(sallyport, "session", "create", "--policy", "policy", "--source", SOURCE,
            "--files", folder / "guest/run/sallyport", "--files-at", "/run/sallyport")
    console = sallyport.execute(
        [need("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-m", "768", "-nodefaults", "-display", "none",
         "-no-reboot", "-serial", "stdio", "-kernel", *KERNEL.glob("boot/vmlinuz-*"),
         "-initrd", make_initramfs(folder / "guest", in_gvisor), "-append", "console=ttyS0 loglevel=1 panic=-1",
         "-device", "virtio-net-pci,netdev=net,romfile=", "-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"],
        user=0, group=0, timeout=8 * PATIENCE).stdout
    print(console)
    job, _, rest = console.partition("BEGIN\n")[2].partition("END\n")
    assert rest and ("Starting gVisor" in console) == in_gvisor
    assert_job_done(job, origin, resolver)
    assert rest.split()[:2] == ["1", "1"]
    assert [witness.arrivals() for witness in witnesses] == [set(), set()]
