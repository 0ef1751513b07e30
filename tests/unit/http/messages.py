"""Sample messages, and strategies for sound and hostile ones."""

from hypothesis import strategies as st

from tests.unit.http.circuit import Message


def joined(*parts, **sizes):
    return st.lists(st.sampled_from(parts), **{"max_size": 4, **sizes}).map(b"".join)


SMUGGLED = b"GET /smuggled HTTP/1.1\r\nhost: a\r\n\r\n"
sizes = st.lists(st.integers(1, 12) | st.integers(1, 300), min_size=1, max_size=6)
chunks = st.lists(joined(b"a", b"\r\n", b"0\r\n\r\n", b"\0\xff", SMUGGLED), max_size=3)
fields = st.tuples(
    st.sampled_from([b"x-a", b"x-b", b"impersonate-group", b"authorization"]),
    joined(b"a", b"a, b", b"a:\tb", b"\xe9", b'"'),
)


@st.composite
def messages(draw, start):
    message = Message(start, draw(st.lists(fields, max_size=3)), draw(chunks))
    if draw(st.booleans()):
        message.headers.append((b"content-length", b"%d" % len(b"".join(message.chunks))))
    elif message.chunks:
        message.trailers = draw(st.lists(fields, max_size=2))
    return message


@st.composite
def exchanges(draw):
    pairs = []
    for turn in range(draw(st.integers(1, 3))):
        method = draw(st.sampled_from([b"GET", b"POST", b"PATCH", b"HEAD"]))
        request = draw(messages((method, b"/%d?a=%%20&a" % turn)))
        response = draw(messages((draw(st.sampled_from([b"200", b"201", b"409"])),)))
        if method == b"HEAD":
            response = Message(response.start, [(b"content-length", b"7")])
        pairs.append((request, response))
    return pairs


BREAKERS = (
    b"\r\n",
    b"\n",
    b"\r",
    b"\0",
    b" ",
    b"\t",
    b":",
    b"\r\n\r\n" + SMUGGLED,
    b"\r\nx-new: 1",
)
NAMES = (b"x-a", b"content-length", b"transfer-encoding", b"connection", b"te", b"upgrade", b"host")
VALUES = (b"", b"0", b"1", b"5", b"+1", b"1, 1", b"99", b"chunked", b"gzip", b"content-length")
INNOCENT = Message((b"POST", b"/innocent"), [(b"content-length", b"2")], [b"hi"])
FINE = Message((b"200",), [(b"content-length", b"4")], [b"fine"])


@st.composite
def hostile(draw, starts):
    """Misleading framing fields, or a sound message with one breaker where it does not belong."""
    start = draw(starts)
    if draw(st.booleans()):
        misleading = st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES))
        headers, trailers = (draw(st.lists(misleading, max_size=most)) for most in (2, 1))
        return Message(start, headers, draw(chunks), trailers)
    texts = [b"x-a", b"ab", b"x-b", b"cd", *start]
    which = draw(st.sampled_from(range(len(texts))))
    text = texts[which]
    at = draw(st.sampled_from([1, 0, len(text)]))
    texts[which] = text[:at] + draw(st.sampled_from(BREAKERS)) + text[at:]
    return Message(tuple(texts[4:]), [tuple(texts[:2])], [b"body"], [tuple(texts[2:4])])


hostile_requests = hostile(st.tuples(st.sampled_from([b"GET", b"POST"]), st.just(b"/hostile")))
hostile_responses = hostile(
    st.tuples(st.sampled_from([b"200", b"404", b"204", b"304", b"101", b"103"]))
)
