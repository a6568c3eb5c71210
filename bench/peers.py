"""The peers other than nginx, each with one worker. Those that speak HTTP keep a log and verify the origin."""
import shutil
from dataclasses import replace
from pathlib import Path

from rig import CIPHER, GROUP, MOST_CONNECTIONS, NAME, ORIGIN_PORT, BenchError, Proxy, Rig
from rules import HOSTS

UNPACKED = Path(__file__).resolve().parents[1] / "build/peers"


class MissingPeer(BenchError):
    pass


def program(name: str) -> list[str]:
    """The words that start a program that bench/unpack-peers has unpacked, or else the one on PATH."""
    if unpacked := shutil.which(name, path=f"{UNPACKED}/usr/sbin:{UNPACKED}/usr/bin"):
        libraries = ":".join(map(str, UNPACKED.glob("usr/lib/*-linux-*")))
        return ["env", f"LD_LIBRARY_PATH={libraries}", f"PYTHONPATH={UNPACKED}/usr/lib/python3/dist-packages", unpacked]
    if not shutil.which(name):
        raise MissingPeer(f"{name} is not installed")
    return [name]


def nginx(rig: Rig, port: int) -> Proxy:
    return rig.nginx("nginx", port)


def haproxy(rig: Rig, port: int) -> Proxy:
    raw = f"""
          mode tcp
          option tcplog
          option splice-request
          option splice-response
          bind 127.0.0.1:{port}
          server origin 127.0.0.1:{ORIGIN_PORT}"""
    http = f"""
          mode http
          option httplog
          http-reuse always
          http-request set-header Authorization "Bearer {rig.secret}"
          bind 127.0.0.1:{port} ssl crt both.pem no-tls-tickets curves {GROUP}
          server origin 127.0.0.1:{ORIGIN_PORT} ssl verify required ca-file cert.pem sni str({NAME}) no-ssl-reuse"""
    config = rig.write(f"haproxy-{port}.cfg", f"""
        global
          nbthread 1
          maxconn 2048
          log stdout format raw daemon
          tune.pipesize 1048576
        listen bench
          log global
          timeout connect 30s
          timeout client 10m
          timeout server 10m{raw if rig.setup.raw else http}\n""")
    process = rig.serve("HAProxy", rig.proxy_cores, port, *program("haproxy"), "-db", "-f", str(config))
    return rig.peer("HAProxy", port, process, "bench/origin")


def nghttpx(rig: Rig, port: int) -> Proxy:
    process = rig.serve(
        "nghttpx", rig.proxy_cores, port, *program("nghttpx"), "--conf=/dev/null", "--single-process",
        "--single-thread", f"--frontend=127.0.0.1,{port}", f"--backend=127.0.0.1,{ORIGIN_PORT};;tls;sni={NAME}",
        "--cacert=cert.pem", "--no-ocsp", "--no-via", f"--tls13-ciphers={CIPHER}", f"--tls13-client-ciphers={CIPHER}",
        f"--ecdh-curves={GROUP}", "--backend-keep-alive-timeout=10m", f"--accesslog-file={rig.folder}/{port}.log",
        f"--add-request-header=Authorization: Bearer {rig.secret}", "key.pem", "cert.pem")
    # It can append a header but not replace one, so its clients send none.
    return replace(rig.peer("nghttpx", port, process), token="")


def squid(rig: Rig, port: int) -> Proxy:
    """wrk cannot CONNECT, so socat does that for it, on the load's core."""
    command = program("squid")
    root = UNPACKED if len(command) > 1 else Path("/")
    inner = port + 2000
    config = rig.write(f"squid-{port}.conf", f"""
        http_port 127.0.0.1:{inner} ssl-bump tls-cert={rig.folder}/both.pem generate-host-certificates=on
        sslcrtd_program {root}/usr/lib/squid/security_file_certgen
        sslcrtd_children 1 startup=1
        unlinkd_program /bin/cat
        ssl_bump bump all
        tls_outgoing_options cafile={rig.folder}/cert.pem
        sslproxy_session_cache_size 0
        request_header_access Authorization deny all
        request_header_add Authorization "Bearer {rig.secret}" all
        http_access allow all
        cache deny all
        cache_mem 0
        access_log stdio:{rig.folder}/{inner}.log buffer-size=64KB
        buffered_logs on
        cache_log /dev/stderr
        pid_filename none
        netdb_filename none
        pinger_enable off
        dns_nameservers 127.0.0.1
        visible_hostname localhost
        shutdown_lifetime 0 seconds
        max_filedescriptors {MOST_CONNECTIONS}
        mime_table /dev/null
        icon_directory {root}/usr/share/squid/icons
        error_directory {root}/usr/share/squid-langpack/en\n""")
    # It leaves files in /dev/shm, and as root it would change to a user that may not exist.
    rig.call("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
    process = rig.serve("Squid", rig.proxy_cores, inner, "unshare", "--map-user=1", "--map-group=1", *command, "-N",
                        "-n", f"bench{port}", "-f", str(config))
    rig.serve("socat", rig.load_core, port, "socat", f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,"
              "backlog=1024", f"PROXY:127.0.0.1:{NAME}:443,proxyport={inner},nodelay")
    return replace(rig.peer("Squid", inner, process), port=port)


def mitmproxy(rig: Rig, port: int) -> Proxy:
    settings = [f"confdir=mitmproxy-{port}", "ssl_verify_upstream_trusted_ca=cert.pem", "keep_host_header=true"]
    process = rig.serve(
        "mitmproxy", rig.proxy_cores, port, *program("mitmdump"), "--mode", f"reverse:https://{NAME}:{ORIGIN_PORT}",
        "--listen-host", "127.0.0.1", "--listen-port", str(port), "--certs", "both.pem",
        "--modify-headers", f"/~q/Authorization/Bearer {rig.secret}", *(f"--set={setting}" for setting in settings))
    return rig.peer("mitmproxy", port, process)


def unbound(rig: Rig, port: int) -> Proxy:
    """It keeps no log: its own is unbuffered, and would flatter the gateway."""
    names = "\n".join(f'local-data: "{host} A 198.18.{n // 256}.{n % 256}"' for n, host in enumerate(HOSTS))
    config = rig.write(f"unbound-{port}.conf", f"""
        server:
          interface: 127.0.0.1@{port}
          num-threads: 1
          username: ""
          chroot: ""
          pidfile: ""
          directory: "{rig.folder}"
          use-syslog: no
          module-config: "iterator"
          local-zone: "." static
          {names}\n""")
    process = rig.serve("Unbound", rig.proxy_cores, port, *program("unbound"), "-d", "-c", str(config))
    return replace(rig.peer("Unbound", port, process), records=None)
