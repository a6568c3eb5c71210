"""ssh and psql over tcp:// rules, against the real sshd and PostgreSQL."""
import pwd
from urllib.parse import urlsplit

import pytest

from support import need
from support.daemons import daemons_fixture  # noqa: F401
from support.origin import BLOCK
from support.programs import assert_denied


def test_ssh(client, sallyport, daemons, address_of, resolver):
    sallyport.policy('allow: [{host: "tcp://shell.example.com:22"}, {host: "tcp://web.example.com:80"}]')
    for key in (daemons.folder / "host", "key"):
        sallyport.execute([need("ssh-keygen"), "-t", "ed25519", "-N", "", "-f", key])
    sallyport.write("known_hosts", "*.example.com " + (daemons.folder / "host.pub").read_text())
    log = daemons.sshd(address_of("shell.example.com"), daemons.folder / "host", sallyport.work / "key.pub")
    resolver.addresses["web.example.com"] = resolver.addresses["shell.example.com"]
    ssh = ["ssh", "-i", "key", "-l", pwd.getpwuid(sallyport.user.uid).pw_name, "-o", "UserKnownHostsFile=known_hosts"]
    if client.way == "proxy":
        proxy = urlsplit(client.sh("printf %s $https_proxy").stdout)
        ssh += ["-o", f"ProxyCommand={need('socat')} - PROXY:{proxy.hostname}:%h:%p,proxyport={proxy.port},"
                      f"proxyauth={proxy.username}:{proxy.password}"]

    client([*ssh, "web.example.com", "true"], status=255)
    assert_denied(sallyport, "host_not_allowed")
    assert "Connection from" not in log.read_text()

    assert client([*ssh, "shell.example.com", "cat; exit 7"], input=BLOCK * 5, text=False, status=7).stdout == BLOCK * 5
    assert log.read_text().count("Accepted publickey") == 1
    sallyport.wait_events({"class_uid": 4001, "action_id": 1, "dst_endpoint.hostname": "shell.example.com"})


# psql cannot use a proxy.
@pytest.mark.parametrize("client", ["run"], indirect=True)
def test_psql(client, sallyport, daemons, address_of, resolver, authority):
    need("psql")
    sallyport.policy('allow: [{host: "tcp://db.example.com:5432"}, {host: "tcp://web.example.com:80"}]')
    log = daemons.postgresql(address_of("db.example.com"), "db-password", *authority.issue("db.example.com"))
    resolver.addresses["web.example.com"] = resolver.addresses["db.example.com"]
    sallyport.write("root.pem", authority.file.read_text())

    def psql(target, *commands, **options):
        return client(["psql", "-qAt", f"user=app password=db-password dbname=postgres {target}",
                       *(f"--command={each}" for each in commands)], **options).stdout

    psql("host=web.example.com", "select 1", status=2)
    assert_denied(sallyport, "host_not_allowed")
    assert "connection received" not in log.read_text()

    # The client verifies the server's own certificate, and binds its login to it.
    rows = "".join(f"{number}\n" for number in range(200_000))
    assert psql("host=db.example.com sslmode=verify-full sslrootcert=root.pem channel_binding=require",
                "create table t (n int)", "copy t from stdin", "copy t to stdout", input=rows) == rows
    assert psql("host=db.example.com sslmode=disable", "select count(*) from t") == "200000\n"
    assert log.read_text().count("connection authorized: user=app") == 2
    sallyport.wait_events({"class_uid": 4001, "action_id": 1, "dst_endpoint.hostname": "db.example.com"}, 2)
