"""The main job from a QEMU guest on a tap, under software emulation. tests/e2e/unpack-kernel turns it on."""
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
MODULES = ["virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "failover",
           "net_failover", "virtio_net"]
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
ip link set lo up
ip addr add {SOURCE}/32 dev eth0
ip link set eth0 up
ip route add {GATEWAY} dev eth0
ip route add default via {GATEWAY}
echo nameserver {GATEWAY} > /etc/resolv.conf
. /run/sallyport/env
echo BEGIN
{JOB}
echo END
for address in {GATEWAY} 10.2.0.2; do curl -s -m 10 http://$address:{Witness.PORT}/ | grep -c host_not_allowed; done
poweroff -f
"""


def make_initramfs(root):
    """BusyBox, and the machine's curl and getent with their libraries."""
    for folder in ("bin", "dev", "etc", "modules"):
        (root / folder).mkdir(parents=True)
    programs = ["/usr/bin/curl", "/usr/bin/getent"]
    for path in {*programs, *re.findall(r"(/\S+) \(0x", sh(f"ldd {' '.join(programs)}"))}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(need("busybox"), root / "bin")
    for number, name in enumerate(MODULES):
        for module in KERNEL.rglob(f"{name}.ko*"):
            content = module.read_bytes()
            (root / f"modules/{number}.ko").write_bytes(lzma.decompress(content) if module.suffix == ".xz" else content)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    sh(f"cd {root}; find . | busybox cpio -o -H newc > {root}.cpio")
    return Path(f"{root}.cpio")


@pytest.mark.skipif(not KERNEL.exists(), reason="run tests/e2e/unpack-kernel, and install deploy/packages/guest.txt")
def test_the_main_job_in_a_virtual_machine(sallyport, gateway, networks, folder, origin, resolver):
    witnesses = [networks.keep(Witness(each)) for each in (networks.host, networks.wired("far", 2))]
    sh("ip tuntap add tap0 mode tap")
    as_root(sallyport, "route", "add", "tap0", "--source", SOURCE)
    switch_forwarding_on()
    as_root(sallyport, "session", "create", "--policy", "policy", "--source", SOURCE,
            "--files", folder / "guest/run/sallyport", "--files-at", "/run/sallyport")
    console = sallyport.execute(
        [need("qemu-system-x86_64"), "-accel", "tcg", "-m", "384", "-nodefaults", "-display", "none", "-no-reboot",
         "-serial", "stdio", "-kernel", *KERNEL.glob("boot/vmlinuz-*"), "-initrd", make_initramfs(folder / "guest"),
         "-append", "console=ttyS0 loglevel=1 panic=-1", "-device", "virtio-net-pci,netdev=net,romfile=",
         "-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no"], user=0, group=0, timeout=8 * PATIENCE).stdout
    job, _, rest = console.partition("BEGIN\n")[2].partition("END\n")
    assert rest, console
    assert_job_done(job, origin, resolver)
    assert rest.split()[:2] == ["1", "1"], console
    assert [witness.arrivals() for witness in witnesses] == [set(), set()]
