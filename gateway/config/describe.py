"""The configuration as others read it: its effective values, and its JSON Schema."""

from typing import Any

from gateway.config.schema import Config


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
    for section in (schema, *schema["$defs"].values()):
        for described in section["properties"].values():
            described.pop("title", None)
            if "$ref" in described or described.get("type") == "array":
                described.pop("default", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "skewgate configuration",
        "patternProperties": {r"^(x-|\.|\$schema$)": {}},
    }
