"""A TLS 1.2 server from before RFC 5746. OpenSSL and Go cannot be made to leave that out.

It speaks ECDHE-ECDSA-AES128-GCM-SHA256, checks nothing, and answers one request.
"""

import hashlib
import hmac
import os

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.wire.peers import OK, Server, Wire

VERSION = b"\3\3"
CHANGE_CIPHER, HANDSHAKE, DATA = b"\x14", b"\x16", b"\x17"


def sized(data, width):
    return len(data).to_bytes(width) + data


def message(kind, body):
    return bytes([kind]) + sized(body, 3)


def record(kind, body):
    return kind + VERSION + sized(body, 2)


def read_record(wire):
    return wire.read(int.from_bytes(wire.read(5)[3:]))


def prf(secret, seed, size):
    output, block = b"", seed
    while len(output) < size:
        block = hmac.digest(secret, block, "sha256")
        output += hmac.digest(secret, block + seed, "sha256")
    return output[:size]


class LegacyFront(Server):
    def __init__(self, pair):
        self._certificate = pair.certificate.public_bytes(serialization.Encoding.DER)
        self._key = serialization.load_pem_private_key(pair.key_file.read_bytes(), None)
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"

    def serve(self, sock):
        self.wires.append(wire := Wire(sock))
        hello = read_record(wire)
        theirs, ours, share = hello[6:38], os.urandom(32), ec.generate_private_key(ec.SECP256R1())
        flight = self._first_flight(theirs, ours, share)
        wire.send(record(HANDSHAKE, flight))

        exchange = read_record(wire)
        their_share = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), exchange[5:])
        master = prf(share.exchange(ec.ECDH(), their_share), b"master secret" + theirs + ours, 48)
        keys = prf(master, b"key expansion" + ours + theirs, 40)

        def finished(who, transcript):
            seed = who + b" finished" + hashlib.sha256(transcript).digest()
            return message(20, prf(master, seed, 12))

        def sealed(number, kind, data):
            nonce = number.to_bytes(8)
            header = nonce + kind + VERSION + len(data).to_bytes(2)
            return record(
                kind, nonce + AESGCM(keys[16:32]).encrypt(keys[36:] + nonce, data, header)
            )

        transcript = hello + flight + exchange
        transcript += finished(b"client", transcript)
        read_record(wire), read_record(wire)  # its change of cipher, and that same Finished
        wire.send(
            record(CHANGE_CIPHER, b"\1") + sealed(0, HANDSHAKE, finished(b"server", transcript))
        )
        read_record(wire)
        wire.send(sealed(1, DATA, OK))

    def _first_flight(self, theirs, ours, share):
        form = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        parameters = b"\3\0\x17" + sized(share.public_key().public_bytes(*form), 1)
        signature = self._key.sign(theirs + ours + parameters, ec.ECDSA(hashes.SHA256()))
        return (
            message(2, VERSION + ours + b"\0\xc0\x2b\0")  # a ServerHello with no extensions
            + message(11, sized(sized(self._certificate, 3), 3))
            + message(12, parameters + b"\4\3" + sized(signature, 2))
            + message(14, b"")
        )
