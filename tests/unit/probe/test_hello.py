import ssl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.probe.hello import HelloReply, client_hello, number_of, read_answer
from gateway.tls.hello import parse_hello
from gateway.tls.records import NotTls
from gateway.tls.suites import BY_NAME, SUITES
from gateway.tls.versions import Version

RC4 = BY_NAME["RC4-SHA"]


def record(kind, body):
    return bytes([kind, 3, 3]) + len(body).to_bytes(2) + body


def server_hello(version=0x303, suite=0x05):
    body = version.to_bytes(2) + bytes(33) + suite.to_bytes(2) + b"\0"
    return b"\x02" + len(body).to_bytes(3) + body


DONE = b"\x0e\0\0\0"


def test_suite_numbers_are_distinct_and_agree_with_openssl():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("ALL:@SECLEVEL=0")
    theirs = {c["name"]: c["id"] & 0xFFFF for c in context.get_ciphers() if c["name"] in BY_NAME}
    assert len(theirs) > 15
    assert {name: number_of(BY_NAME[name]) for name in theirs} == theirs
    assert len({number_of(suite) for suite in SUITES} - {0}) == len(SUITES)


@pytest.mark.parametrize("version", Version)
@pytest.mark.parametrize(("name", "sent"), [("m.example", "m.example"), ("192.0.2.1", "")])
def test_a_hello_names_its_version_and_no_address(version, name, sent):
    hello = parse_hello(client_hello(version, SUITES, name))
    assert (hello.versions[-1], hello.server_name) == (version, sent)


def test_a_hello_over_32_kib_is_refused_before_it_has_arrived():
    def start_of(size):
        return b"\x16\x03\x01\x00\x04\x01" + size.to_bytes(3)

    assert parse_hello(start_of(32 * 1024)) is None
    with pytest.raises(ValueError, match="not a ClientHello"):
        parse_hello(start_of(32 * 1024 + 1))


def test_an_answer_may_be_cut_into_records_anywhere():
    data = b"".join(record(22, bytes([byte])) for byte in server_hello() + DONE)
    assert {read_answer(data[:end], Version.TLS1_2, [RC4]) for end in range(len(data))} == {None}
    assert read_answer(data, Version.TLS1_2, [RC4]) == HelloReply(RC4)


@pytest.mark.parametrize(
    ("data", "refusal"),
    [
        (record(21, b"\x02\x46"), "answers the alert 'protocol version'"),
        (
            record(22, server_hello()) + record(21, b"\x02\x50"),
            "answers the alert 'internal error'",
        ),
        (record(22, server_hello(version=0x301) + DONE), "answers with TLS 1.0"),
        (record(22, server_hello(suite=0x2F) + DONE), "chooses a suite that was not offered"),
        (record(22, bytes(2**14)) * 17, "never ends its answer"),
    ],
    ids=["alert", "late alert", "older", "not offered", "endless"],
)
def test_what_is_no_acceptance(data, refusal):
    assert read_answer(data, Version.TLS1_2, [RC4]) == HelloReply(refusal=refusal)


def test_a_warning_is_no_refusal():
    data = record(21, b"\x01\x70") + record(22, server_hello() + DONE)
    assert read_answer(data, Version.TLS1_2, [RC4]) == HelloReply(RC4)


def test_other_protocols_are_told_from_tls():
    with pytest.raises(NotTls):
        read_answer(b"HTTP/1.1 400 Bad Request\r\n", Version.TLS1_2, SUITES)


@settings(derandomize=True)
@given(st.binary(max_size=80))
def test_a_malformed_server_hello_raises_nothing(body):
    data = record(22, b"\x02" + len(body).to_bytes(3) + body + DONE)
    assert isinstance(read_answer(data, Version.TLS1_2, SUITES), HelloReply)
