"""A certificate authority for the tests' origins."""
import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM


def common_name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def key_pem(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


class Authority:
    """`file` is the root certificate and `key_file` its key."""

    def __init__(self, folder, name="Test root"):
        folder.mkdir()
        self.folder, self.name = folder, common_name(name)
        self.key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        root = self.sign(self.name, self.key, 30, [(x509.BasicConstraints(True, None), True), (usage, True)])
        self.file, self.key_file = folder / "root.pem", folder / "root.key"
        self.file.write_bytes(root.public_bytes(PEM))
        self.key_file.write_bytes(key_pem(self.key))

    def sign(self, subject, key, days_left, extensions):
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = (
            x509.CertificateBuilder().subject_name(subject).issuer_name(self.name).public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=10)).not_valid_after(now + datetime.timedelta(days_left))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), False))
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.key, hashes.SHA256())

    def issue(self, *hosts, days_left=30):
        """The paths of a new server certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        leaf = self.sign(common_name("Test origin"), key, days_left, [
            (x509.SubjectAlternativeName([alternative_name(host) for host in hosts]), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)])
        cert_file, key_file = (self.folder / f"{leaf.serial_number:x}.{ending}" for ending in ("pem", "key"))
        cert_file.write_bytes(leaf.public_bytes(PEM))
        key_file.write_bytes(key_pem(key))
        return cert_file, key_file

    def server_context(self, *hosts, days_left=30):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*hosts, days_left=days_left))
        return context
