import random
import ssl

import pytest
from jh2.config import H2Configuration
from jh2.connection import H2Connection
from jh2.hyperframe.frame import GoAwayFrame

from gateway.bench import groups, report
from gateway.bench.failures import ServerFault
from gateway.bench.http import Http1, Http2
from gateway.bench.plan import (
    BenchTarget,
    LoadPlan,
    Mode,
    TlsOffer,
    bearer,
    one_offer,
    parse_target,
    sweep,
)
from gateway.bench.runner import LoadResult
from gateway.bench.tally import Agreed, Tally
from gateway.errors import UsageError
from gateway.tls.suites import parse_suites
from gateway.tls.versions import Version


def plan(**settings):
    return LoadPlan(BenchTarget("member.test", 6443, "/api"), **{"count": 1, **settings})


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("https://a.test", BenchTarget("a.test", 443, "/")),
        ("a.test:6443/api?limit=1#top", BenchTarget("a.test", 6443, "/api?limit=1")),
        ("HTTPS://[::1]:8443//a%2Fb c", BenchTarget("::1", 8443, "//a%2Fb%20c")),
    ],
)
def test_urls_are_read_as_people_write_them(url, target):
    assert parse_target(url) == target


@pytest.mark.parametrize("url", ["http://a.test", "https://", "a.test:99999", "u:secret@a.test"])
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError) as refusal:
        parse_target(url)
    assert "secret" not in str(refusal.value)


def test_a_plan_does_not_show_its_token():
    assert "s3cret" not in repr(plan(headers=(bearer("s3cret"),)))


def test_a_plan_must_have_an_end():
    with pytest.raises(ValueError, match="never end"):
        plan(count=None)


def test_processes_share_the_work_exactly():
    shares = plan(count=100, concurrency=7, processes=3).shares()
    assert [(each.count, each.concurrency) for each in shares] == [(34, 3), (33, 2), (33, 2)]
    assert len(plan(count=2, concurrency=7, processes=3).shares()) == 2


def test_naming_only_tls12_suites_keeps_tls13_from_being_measured_instead():
    offer = one_offer(TlsOffer(), [], parse_suites("ECDHE-RSA-AES128-GCM-SHA256"))
    assert (offer.lowest, offer.highest) == (Version.TLS1_2, Version.TLS1_2)


def test_a_suite_that_cannot_take_effect_is_refused():
    with pytest.raises(UsageError, match=r"add --tls 1\.3"):
        one_offer(TlsOffer(), [Version.TLS1_2], parse_suites("TLS_AES_128_GCM_SHA256"))


def test_a_sweep_pairs_each_suite_with_the_versions_it_fits():
    suites = parse_suites("TLS_AES_128_GCM_SHA256,ECDHE-RSA-AES128-SHA")
    offers = sweep(TlsOffer(), [Version.TLS1_0, Version.TLS1_2, Version.TLS1_3], suites)
    assert [(each.lowest, each.highest, each.suites) for each in offers] == [
        ("1.3", "1.3", suites[:1]),
        ("1.2", "1.2", suites[1:]),
        ("1.0", "1.0", suites[1:]),
    ]


def test_percentiles_of_merged_tallies_are_within_half_a_percent():
    generator = random.Random(1)
    samples = sorted(generator.lognormvariate(-7, 1) for _ in range(1000))
    halves = Tally(), Tally()
    for index, seconds in enumerate(samples):
        halves[index % 2].succeed(seconds)
    halves[0].merge(halves[1])
    for percent in (50, 90, 99):
        assert halves[0].percentile(percent) == pytest.approx(samples[percent * 10 - 1], rel=0.005)
    assert halves[0].slowest == samples[-1]


def test_endless_kinds_of_error_take_bounded_room():
    tally = Tally()
    for status in range(1000):
        tally.fail(f"HTTP {status}")
    assert tally.failed == 1000
    assert len(tally.errors) < 40


@pytest.mark.parametrize(("busy", "warned"), [(0.97, True), (0.6, False)])
def test_the_report_warns_when_the_generator_was_the_limit(busy, warned):
    tally = Tally()
    tally.succeed(0.002)
    tally.negotiated[Agreed("1.3", "TLS_AES_128_GCM_SHA256", None)] += 1
    text = report.as_text([LoadResult(plan(), tally, 1.0, "X25519", generator_busy=busy)])
    assert ("the generator was the limit" in text) == warned
    assert "TLS 1.3 TLS_AES_128_GCM_SHA256 X25519" in text


def test_offered_groups_are_read_from_a_real_client_hello():
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.set_ecdh_curve("secp384r1")
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.test").do_handshake()
    assert groups.offered_groups(sent.read()) == ["P-384"]


def test_groups_take_their_usual_names():
    assert groups.parse_groups("x25519:prime256v1, CurveP384") == ("X25519", "P-256", "P-384")


def answers_to(*reads, **settings):
    http = Http1(plan(**settings))
    http.send_request(0)
    return [answer.fault for data in reads for answer in http.feed(data)]


@pytest.mark.parametrize(
    ("body", "fault"),
    [(b"abcd", None), (b"abXd", "wrong body"), (b"abc", "wrong body"), (b"abcde", "wrong body")],
)
def test_bodies_are_compared_across_reads(body, fault):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert answers_to(head + body[:2], body[2:], expect_body=b"abcd") == [fault]


def test_an_interim_answer_is_not_the_answer():
    final = b"HTTP/1.1 503 No\r\nContent-Length: 0\r\n\r\n"
    assert answers_to(b"HTTP/1.1 103 Early Hints\r\n\r\n", final) == ["HTTP 503"]


def test_only_a_body_without_a_length_may_end_at_the_close():
    assert answers_to(b"HTTP/1.1 200 OK\r\n\r\nab", b"") == [None]
    with pytest.raises(ServerFault, match="closed"):
        answers_to(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab", b"")


def test_after_goaway_earlier_streams_finish_and_later_ones_are_handed_back():
    server = H2Connection(H2Configuration(client_side=False))
    server.initiate_connection()
    http = Http2(plan(mode=Mode.KEEPALIVE, streams=2))
    http.feed(server.data_to_send())
    http.send_request(0)
    http.send_request(0)
    server.receive_data(http.outgoing())
    server.send_headers(1, [(":status", "200")], end_stream=True)

    answers = http.feed(GoAwayFrame(0, last_stream_id=1).serialize() + server.data_to_send())

    assert [(each.unprocessed, each.status) for each in answers] == [(True, 0), (False, 200)]
    assert not http.has_room
