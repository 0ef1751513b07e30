"""Reading the headers that choose a representation: Accept, content codings and ETags."""

from typing import NamedTuple

from gateway.http.messages import Headers, header, header_values


class MediaRange(NamedTuple):
    """One clause of an Accept header."""

    media_type: str  # in lower case
    suffix: str  # its parameters as they were written, from the first semicolon on

    @property
    def parameters(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self.suffix.split(";")[1:])
        return {name.strip(): value.strip() for name, _, value in pairs}

    @property
    def quality(self) -> float:
        """0, which means "not acceptable", if q is not a number."""
        try:
            return float(self.parameters.get("q", "1"))
        except ValueError:
            return 0


def parse_accept(value: bytes) -> list[MediaRange]:
    clauses = (clause.partition(";") for clause in _items(value))
    return [MediaRange(name.strip().lower(), mark + rest) for name, mark, rest in clauses]


def accepted_types(headers: Headers) -> list[MediaRange]:
    return parse_accept(_joined(headers, b"accept"))


def accepts_gzip(headers: Headers) -> bool:
    return "gzip" in _items(_joined(headers, b"accept-encoding"))


def media_type(headers: Headers) -> str:
    value = header(headers, b"content-type") or b""
    return value.decode("latin-1").partition(";")[0].strip().lower()


def content_coding(headers: Headers) -> str:
    """Empty if the body is not encoded."""
    coding = _joined(headers, b"content-encoding").decode("latin-1").lower()
    return "" if coding == "identity" else coding


def etag_matches(if_none_match: bytes, etag: bytes) -> bool:
    """The weak comparison of RFC 9110, section 13.1.2."""
    tags = {tag.removeprefix("W/") for tag in _items(if_none_match)}
    return "*" in tags or etag.decode("latin-1").removeprefix("W/") in tags


def _joined(headers: Headers, name: bytes) -> bytes:
    return b",".join(header_values(headers, name))


def _items(value: bytes) -> list[str]:
    return [item for part in value.decode("latin-1").split(",") if (item := part.strip())]
