"""Certificate chains on which verifiers disagree, and some that every verifier must refuse."""

import ipaddress
import ssl
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage
from cryptography.x509.oid import NameOID

from tests.lab.pki import PEM, Issued

CA = x509.BasicConstraints(True, None)
UNREADABLE = "-----BEGIN CERTIFICATE-----\nMAMCAQE=\n-----END CERTIFICATE-----\n"
UNKNOWN_EXTENSION = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.4.1.32473.1"), b"\5\0"
)
NETSCAPE_EMAIL_ONLY = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("2.16.840.1.113730.1.1"), b"\3\2\5\x20"
)
_KEYS = {
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "rsa1024": lambda: rsa.generate_private_key(65537, 1024),
}
_KEY_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


@dataclass
class Signed:
    certificate: x509.Certificate
    key: object

    def __str__(self):
        return self.certificate.public_bytes(PEM).decode()


def sign(name, issuer, *extensions, key="p256", days=(-1, 30), critical=(), serial=None):
    key = _KEYS[key]() if isinstance(key, str) else key
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    start, end = (datetime.now(UTC) + timedelta(each) for each in days)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number() if serial is None else serial,
        start.replace(tzinfo=None),
        end.replace(tzinfo=None),
    )
    for extension in (*extensions, *critical):
        builder = builder.add_extension(extension, extension in critical)
    signer = issuer.key if issuer else key
    digest = None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    with warnings.catch_warnings(action="ignore"):  # of serial number 0
        return Signed(builder.sign(signer, digest), key)


def key_usage(*allowed):
    return x509.KeyUsage(**{name: name in allowed for name in _KEY_USAGES})


def key_id(byte):
    return x509.SubjectKeyIdentifier(bytes([byte] * 20))


def issuer_id(byte):
    return x509.AuthorityKeyIdentifier(bytes([byte] * 20), None, None)


def names(*hosts):
    return x509.SubjectAlternativeName(
        x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        for host in hosts
    )


def only_below(domain):
    return x509.NameConstraints([x509.DNSName(domain)], None)


class Chain:
    """One case: `bundle` is what the verifier trusts, and `sent` what the peer presents."""

    def __init__(self, name, *, client):
        self.name = name
        usages = [Usage.CLIENT_AUTH, Usage.SERVER_AUTH]
        self.purpose, self.other_purpose = usages if client else reversed(usages)
        self.bundle, self.sent = CASES[name](self)

    def ca(self, *extensions, issuer=None, suffix="", **options):
        has_own = any(isinstance(each, x509.BasicConstraints) for each in extensions)
        return sign(self.name + suffix, issuer, *extensions, *[CA] * (not has_own), **options)

    def leaf(self, issuer, *extensions, name="peer", **options):
        usual = [x509.ExtendedKeyUsage([self.purpose]), names("127.0.0.1", "localhost")]
        given = {each.oid for each in extensions}
        usual = [each for each in usual if each.oid not in given]
        return sign(name, issuer, *extensions, *usual, **options)

    def under(self, ca, *extensions, **options):
        return [ca], [self.leaf(ca, *extensions, **options)]

    def through(self, root, *extensions, **options):
        middle = self.ca(*extensions, issuer=root, suffix=" 2", **options)
        return [root], [self.leaf(middle), middle]

    def rotation(self, signer, *leaf_extensions, old=(), new=(), key="p256", **options):
        bundle = [self.ca(*old, key=key), self.ca(*new, key=key)]
        issuer = self.ca(key=key) if signer is None else bundle[signer]
        return bundle, [self.leaf(issuer, *leaf_extensions, **options)]

    @property
    def bundle_text(self):
        return "".join(map(str, self.bundle))

    def write_pair(self, folder):
        folder.mkdir(parents=True)
        pair = Issued(folder / "tls.crt", folder / "tls.key")
        pair.cert_file.write_text("".join(map(str, self.sent)))
        form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        pair.key_file.write_bytes(self.sent[0].key.private_bytes(PEM, *form))
        return pair


def _renewed_ca(c, **old_options):
    old = c.ca(key_id(1), **old_options)
    return old, c.ca(key_id(2), key=old.key)


def _expired_beside_renewed(c):
    old, new = _renewed_ca(c, days=(-9, -1))
    return [old, new], [c.leaf(old, issuer_id(1))]


def _other_key_id(c):
    old, new = _renewed_ca(c)
    return [new], [c.leaf(old, issuer_id(1))]


def _intermediates_of_one_name(c):
    root = c.ca()
    first, second = (c.ca(issuer=root, suffix=" 2") for _ in range(2))
    return [root], [c.leaf(second), first, second]


def _stale_root_sent_along(c):
    old, new, root = (c.ca() for _ in range(3))
    middle = c.ca(issuer=new, suffix=" 2")
    return [root, new], [c.leaf(middle), middle, old]


def _cross_signed(c):
    old = c.ca()
    new = c.ca(issuer=old)
    return [old], [c.leaf(new), new]


def _intermediate_as_anchor(c):
    return c.under(c.ca(issuer=c.ca(), suffix=" 2"))


def _self_signed(c, *, trusted):
    leaf = c.leaf(None, name=c.name)
    return [leaf if trusted else c.leaf(None, name=c.name)], [leaf]


def _issued_by_a_leaf(c):
    root = c.ca()
    leaf = c.leaf(root, name="another peer")
    return [root], [c.leaf(leaf), leaf]


def _forged_with_its_own_ca(c):
    forger = c.ca()
    return [c.ca()], [c.leaf(forger), forger]


def _unreadable_beside(c):
    bundle, sent = c.under(c.ca())
    return [UNREADABLE, *bundle], sent


def _not_strict_der(c):
    """The CA spells out `critical: FALSE`, which DER leaves out."""
    ca = c.ca(critical=[key_id(1)])
    der = ca.certificate.public_bytes(serialization.Encoding.DER)
    der = der.replace(b"\x55\x1d\x0e\1\1\xff", b"\x55\x1d\x0e\1\1\0")
    return [ssl.DER_cert_to_PEM_cert(der)], [c.leaf(ca)]


def _for(*usages):
    return x509.ExtendedKeyUsage(usages)


ACCEPTED = {
    "plain": lambda c: c.under(c.ca()),
    "rotation, old CA": lambda c: c.rotation(0),
    "rotation, new CA": lambda c: c.rotation(1),
    "rotation, RSA": lambda c: c.rotation(1, key="rsa"),
    "rotation, Ed25519": lambda c: c.rotation(1, key="ed25519"),
    "rotation, only the new CA has a key id": lambda c: c.rotation(
        1, issuer_id(1), new=[key_id(1)]
    ),
    "rotation, only the CAs have key ids": lambda c: c.rotation(
        1, old=[key_id(1)], new=[key_id(2)]
    ),
    "rotation, with name constraints": lambda c: c.rotation(1, new=[only_below("localhost")]),
    "expired CA beside its renewal": _expired_beside_renewed,
    "CA renewed with another key id": _other_key_id,
    "intermediates of one name": _intermediates_of_one_name,
    "a former root sent along": _stale_root_sent_along,
    "new CA signed by the old": _cross_signed,
    "leaf named as its CA": lambda c: c.under(c.ca(), name=c.name),
    "leaf named as its CA, in a rotation": lambda c: c.rotation(1, name=c.name),
    "intermediate": lambda c: c.through(c.ca()),
    "intermediate as the anchor": _intermediate_as_anchor,
    "self-signed leaf in the bundle": lambda c: _self_signed(c, trusted=True),
    "CA with serial number 0": lambda c: c.under(c.ca(serial=0)),
    "CA that is not strict DER": _not_strict_der,
    "unreadable certificate in the bundle": _unreadable_beside,
    "leaf for any purpose": lambda c: c.under(c.ca(), _for(Usage.ANY_EXTENDED_KEY_USAGE)),
    "CA for any purpose": lambda c: c.under(c.ca(_for(Usage.ANY_EXTENDED_KEY_USAGE))),
    "leaf whose key usage is not for TLS": lambda c: c.under(c.ca(), key_usage("crl_sign")),
    "leaf whose Netscape type is email": lambda c: c.under(c.ca(), NETSCAPE_EMAIL_ONLY),
    "leaf that is a CA": lambda c: c.under(c.ca(), CA),
    "unknown extension": lambda c: c.under(c.ca(), UNKNOWN_EXTENSION),
}
REFUSED = {
    "another CA": lambda c: ([c.ca()], [c.leaf(c.ca(suffix=" 2"))]),
    "another CA of that name": lambda c: ([c.ca()], [c.leaf(c.ca())]),
    "another CA of that name, sent along": _forged_with_its_own_ca,
    "rotation, a third CA": lambda c: c.rotation(None),
    "rotation, expired leaf": lambda c: c.rotation(1, days=(-9, -1)),
    "another self-signed leaf": lambda c: _self_signed(c, trusted=False),
    "named as the CA, from another": lambda c: ([c.ca()], [c.leaf(c.ca(), name=c.name)]),
    "named as its CA, expired": lambda c: c.under(c.ca(), name=c.name, days=(-9, -1)),
    "leaf not yet valid": lambda c: c.under(c.ca(), days=(1, 9)),
    "expired CA": lambda c: c.under(c.ca(days=(-9, -1))),
    "expired intermediate": lambda c: c.through(c.ca(), days=(-9, -1)),
    "missing intermediate": lambda c: ([(both := c.through(c.ca()))[0][0]], both[1][:1]),
    "leaf for the other purpose": lambda c: c.under(c.ca(), _for(c.other_purpose)),
    "CA for the other purpose": lambda c: c.under(c.ca(_for(c.other_purpose))),
    "intermediate for the other purpose": lambda c: c.through(c.ca(), _for(c.other_purpose)),
    "issued by a leaf": _issued_by_a_leaf,
    "anchor that is not a CA": lambda c: c.under(c.ca(x509.BasicConstraints(False, None))),
    "anchor with no basic constraints": lambda c: c.under(sign(c.name, None, key_id(1))),
    "intermediate that is not a CA": lambda c: c.through(
        c.ca(), x509.BasicConstraints(False, None)
    ),
    "CA that may not sign": lambda c: c.under(c.ca(key_usage("digital_signature"))),
    "path too long": lambda c: c.through(c.ca(x509.BasicConstraints(True, 0))),
    "outside name constraints": lambda c: c.under(c.ca(only_below("example.com"))),
    "unknown critical extension": lambda c: c.under(c.ca(), critical=[UNKNOWN_EXTENSION]),
    "unknown critical extension in the CA": lambda c: c.under(c.ca(critical=[UNKNOWN_EXTENSION])),
}
# These are about a server's name.
SERVER_REFUSED = {
    "another host": lambda c: c.under(c.ca(), names("other.example")),
    "rotation, another host": lambda c: c.rotation(1, names("other.example")),
    "address as a DNS name": lambda c: c.under(
        c.ca(), x509.SubjectAlternativeName([x509.DNSName("127.0.0.1")])
    ),
}
# Deliberate differences. docs/tls.md lists each in these words.
ONLY_GO_ACCEPTS = {
    "CA with a 1024-bit key": lambda c: c.under(c.ca(key="rsa1024")),
    "Ed25519 leaf named as its CA": lambda c: (
        [ca := c.ca(key="ed25519")],
        [c.leaf(ca, name=c.name, key="ed25519")],
    ),
}
ONLY_WE_ACCEPT = {
    "root with keyCertSign and no basic constraints": lambda c: c.under(
        sign(c.name, None, key_usage("key_cert_sign"))
    ),
}
CASES = ACCEPTED | REFUSED | SERVER_REFUSED | ONLY_GO_ACCEPTS | ONLY_WE_ACCEPT
