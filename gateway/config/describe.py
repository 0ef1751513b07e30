"""The configuration as others read it: its effective values, and its JSON Schema."""

from typing import Any

import yaml

from gateway.config.fields import Section
from gateway.config.schema import Config
from gateway.config.validate import section_in


def to_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)


def effective_settings(config: Config) -> dict[str, Any]:
    """With clusterDefaults applied and every default filled in. Secrets print as (hidden)."""
    settings = config.model_dump(
        mode="json", by_alias=True, exclude_none=True, exclude={"cluster_defaults"}
    )
    policies = [listener.tls.policy for listener in config.listeners]
    policies += [cluster.tls.policy for cluster in config.clusters]
    for policy, shown in zip(policies, settings["listeners"] + settings["clusters"], strict=True):
        usable = (s for s in policy.suites if any(map(s.works_with, policy.versions)))
        shown["tls"]["cipherSuites"] = [suite.name for suite in usable if policy.admits(suite)]
    settings["clusters"] = [
        {"name": shown["name"], "server": shown["server"]} | shown for shown in settings["clusters"]
    ]
    return settings


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema(by_alias=True)
    for section in _sections(Config):
        described = schema if section is Config else schema["$defs"][section.__name__]
        # A default as it is written in a file: 30s, not 30.
        defaults = section.model_construct().model_dump(mode="json", by_alias=True, warnings=False)
        for field in section.model_fields.values():
            key = described["properties"][field.alias]
            key.pop("title", None)
            key.pop("default", None)
            if section_in(field.annotation):
                continue
            if defaults.get(str(field.alias)) not in (None, "", [], {}):
                key["default"] = defaults[str(field.alias)]
            for form in key.get("anyOf", [key]):
                if form.get("type") == "array":  # one value may stand for a list of one
                    form["type"] = ["array", "string"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "skewgate configuration",
        "patternProperties": {r"^(x-|\.|\$schema$)": {}},
    }


def _sections(section: type[Section]) -> set[type[Section]]:
    inner = (section_in(field.annotation) for field in section.model_fields.values())
    return {section}.union(*map(_sections, filter(None, inner)))
