"""The kinds of value that settings have: how each is read, printed and described to editors."""

import base64
import functools
import os
import re
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from gateway.config import values
from gateway.config.files import decode_text, refuse_contents
from gateway.tls.certificates import parse_trust
from gateway.tls.suites import Suite, parse_suites
from gateway.tls.versions import Version, parse_version

CLUSTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@:-]{0,252}")


def _key_name(attribute: str) -> str:
    return re.sub("Url|Ca(?=[A-Z])", lambda match: match[0].upper(), to_camel(attribute))


def is_blank(value: object) -> bool:
    return value is None or value == ""


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=_key_name,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )
    never_blank: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if isinstance(data, dict) and any(map(is_blank, data.values())):
            known = {field.alias for field in cls.model_fields.values()}
            blank = {key for key in known if key in data and is_blank(data[key])}
            kept = {key: value for key, value in data.items() if key not in blank}
            return kept | {key: [] for key in cls.never_blank if key in blank}
        return data


def _text(value: object) -> str:
    if value is None:
        raise ValueError("this is empty; give it a value, or remove it")
    if not isinstance(value, str | int | float):
        raise ValueError("expected one value here, not a list or a section")
    return str(value)


def _read(parse: Callable[[str], object]) -> PlainValidator:
    return PlainValidator(lambda value: parse(_text(value)))


def _shown_as(*json_types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(json_types)})


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _path(value: object, info: ValidationInfo) -> Path:
    text = _text(value)
    refuse_contents(text)
    # Symlinks stay unresolved: a Secret volume swaps them.
    return Path((info.context or {}).get("folder", "."), os.path.expanduser(text)).absolute()  # noqa: PTH111


def _paths(value: object, info: ValidationInfo) -> tuple[Path, ...]:
    refuse_contents(value)
    return tuple(_path(part, info) for part in _text(value).split(os.pathsep) if part)


def _suites(value: object) -> tuple[Suite, ...] | None:
    return parse_suites(map(_text, value) if isinstance(value, list) else _text(value)) or None


def decode_data(text: str) -> str:
    """PEM text, given as it is or in base64 as kubeconfigs hold it."""
    if "-----BEGIN" in text:
        return text
    try:
        return decode_text(base64.b64decode("".join(text.split()), validate=True))
    except ValueError:
        raise ValueError("this is neither PEM nor PEM in base64; paste the whole value") from None


@functools.lru_cache(maxsize=1)  # clusterDefaults gives every cluster the same one
def _bundle(text: str) -> bytes:
    return parse_trust(decode_data(text))


def _cluster_name(text: str) -> str:
    if not CLUSTER_NAME.fullmatch(text):
        raise ValueError(
            "this cannot be part of a URL; use letters, digits and . _ - @ : "
            "and start with a letter or a digit"
        )
    return text


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError("this is no IP address or range; write it like 192.0.2.0/24") from None


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", text):
        raise ValueError("this is not a header name; use letters, digits and dashes")
    return text


def _header_value(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a header's value must be one line; remove the control characters")
    return text


def _up_to(longest: str, *, zero: bool = False) -> AfterValidator:
    limit = values.parse_duration(longest)

    def check(seconds: float) -> float:
        if seconds > limit:
            raise ValueError(f"must be {longest} at most")
        if not (seconds or zero):
            raise ValueError("must be longer than 0s")
        return seconds

    return AfterValidator(check)


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(_as_list)
_AS_TEXT = PlainSerializer(str)
_STRING = _shown_as("string")

Count = Annotated[int, Field(ge=1, le=10**9)]
Size = Annotated[
    int,
    _read(values.parse_size),
    Field(ge=1),
    PlainSerializer(values.format_size),
    _shown_as("string", "integer"),
]
HeadSize = Annotated[Size, Field(le=64 * 2**20), _shown_as("string", "integer")]
_Seconds = Annotated[
    float,
    _read(values.parse_duration),
    PlainSerializer(values.format_duration),
    _shown_as("string", "number"),
]
Duration = Annotated[_Seconds, _up_to("3650d", zero=True)]
Lifetime = Annotated[_Seconds, _up_to("3650d")]
Timeout = Annotated[_Seconds, _up_to("1d")]  # some become socket options, in 32 bits of ms
FilePath = Annotated[Path, PlainValidator(_path), _AS_TEXT, _STRING]
FilePaths = Annotated[
    tuple[Path, ...],
    PlainValidator(_paths),
    PlainSerializer(lambda paths: os.pathsep.join(map(str, paths))),
    _STRING,
]
Host = Annotated[str, _read(values.parse_host), _STRING]
Hosts = Annotated[tuple[Host, ...], OneOrMany]
Address = Annotated[values.Address, _read(values.parse_address), _AS_TEXT, _STRING]
Network = Annotated[IPv4Network | IPv6Network, _read(_network), _AS_TEXT, _STRING]
Server = Annotated[values.Server, _read(values.parse_member), _AS_TEXT, _STRING]
Proxy = Annotated[values.Proxy, _read(values.parse_proxy), _AS_TEXT, _STRING]
ClusterName = Annotated[str, _read(_cluster_name), _shown_as("string", "number")]
HeaderName = Annotated[str, _read(_header_name), _STRING]
SecretHeaderValue = Annotated[
    str, _read(_header_value), PlainSerializer(lambda _: "(hidden)"), _STRING
]
TlsVersion = Annotated[Version, _read(parse_version), _AS_TEXT, _shown_as("string", "number")]
Suites = Annotated[
    tuple[Suite, ...] | None,
    PlainValidator(_suites),
    PlainSerializer(lambda suites: suites and [suite.name for suite in suites]),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
]
BundleData = Annotated[
    bytes,
    _read(_bundle),
    PlainSerializer(lambda pem: f"({pem.count(b'-----BEGIN')} certificates)"),
    _STRING,
]
