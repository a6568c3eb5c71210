"""One client connection, and the checks of a proxy that come before any figure."""
import re
import socket
import ssl
import struct

from rig import CIPHER, ECHO_PATH, GROUP, NAME, PATH, REPLY, START_TIMEOUT_S, BenchError, Proxy, Rig

UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname, UNVERIFIED.verify_mode = False, ssl.CERT_NONE


def dial(port: int, context: ssl.SSLContext | None = UNVERIFIED, name: str = NAME) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return context.wrap_socket(connection, server_hostname=name) if context else connection


def head(token: str, path: str = PATH, upload: int = 0) -> bytes:
    fields = [f"{'PUT' if upload else 'GET'} {path} HTTP/1.1", f"Host: {NAME}"]
    fields += [f"Authorization: Bearer {token}"] if token else []
    fields += [f"Content-Length: {upload}"] if upload else []
    return "\r\n".join([*fields, "", ""]).encode()


def read_head(connection: socket.socket) -> tuple[bytes, int, bytes]:
    """A message's head, its declared length, and as much of its body as came with the head."""
    received = b""
    while b"\r\n\r\n" not in received:
        if not (piece := connection.recv(16384)):
            raise ConnectionError("the connection ended before a message")
        received += piece
    fields, _, body = received.partition(b"\r\n\r\n")
    length = re.search(rb"(?i)\ncontent-length: *(\d+)", fields)
    return fields, int(length[1]) if length else 0, body


def read_reply(connection: socket.socket) -> tuple[int, bytes]:
    fields, length, body = read_head(connection)
    while len(body) < length and (piece := connection.recv(length - len(body))):
        body += piece
    return int(fields.split()[1]), body


def get(connection: socket.socket, request: bytes) -> None:
    connection.sendall(request)
    if (reply := read_reply(connection)) != (200, REPLY):
        raise BenchError(f"a wrong reply: {reply[0]} {reply[1][:200]!r}")


def check_tls(rig: Rig, proxy: Proxy) -> None:
    """A client with the load's settings must get the same TLS from every proxy, and no ticket."""
    request = head(proxy.token).decode().replace("\r\n\r\n", "\r\nConnection: close\r\n\r\n")
    # Its exit status only tells whether the proxy ended with close_notify.
    seen = rig.call(*rig.same_tls, "sh", "-c", f"openssl s_client -ign_eof -servername {NAME} "
                    f"-connect 127.0.0.1:{proxy.port} || true", stdin=request)
    for wanted in (f"TLSv1.3, Cipher is {CIPHER}", f"Temp Key: {GROUP}", "public key is 256 bit", REPLY.decode()):
        if wanted not in seen:
            raise BenchError(f"{proxy.name} did not give '{wanted[:60]}':\n{seen[-1500:]}")
    if "New Session Ticket" in seen:
        raise BenchError(f"{proxy.name} offers to resume sessions")


def check_gateway(rig: Rig, proxy: Proxy) -> None:
    """The account check and redaction must be at work while they are measured."""
    with dial(proxy.port) as connection:
        connection.sendall(head(proxy.token, ECHO_PATH))
        echoed = "*" * len(rig.secret) if rig.setup.redact else rig.secret
        if read_reply(connection) != (200, f"Bearer {echoed}".encode()):
            raise BenchError(f"{proxy.name} does not redact as it was configured to")
        connection.sendall(head(proxy.token, "/orgs/other/x"))
        if read_reply(connection)[0] != 403:
            raise BenchError(f"{proxy.name} does not check the account")


def dns_answer_size(proxy: Proxy, host: str) -> int:
    """The size of the proxy's answer for `host`, which must hold one synthetic address."""
    question = b"".join(bytes([len(label)]) + label.encode() for label in host.split(".")) + b"\0\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(START_TIMEOUT_S)
        asker.sendto(struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + question, ("127.0.0.1", proxy.dns_port))
        answer = asker.recv(512)
    if answer[6:8] != b"\0\1" or answer[-4:-2] not in (bytes([198, 18]), bytes([198, 19])):
        raise BenchError(f"{proxy.name} gave a wrong answer for {host}: {answer.hex()}")
    return len(answer)
