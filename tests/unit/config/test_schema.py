"""config/schema.json, for editors, and the examples beside it."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.unit.config.keys import SCHEMA, every_key, with_value
from tests.unit.config.samples import load_sample

CONFIG = Path(__file__).parents[3] / "config"
EXAMPLES = sorted((CONFIG / "examples").glob("*.yaml"))
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def test_the_published_schema_is_current():
    VALIDATOR.check_schema(SCHEMA)
    published = json.loads((CONFIG / "schema.json").read_text())
    assert published == SCHEMA, "run: skewgate check --schema > config/schema.json"


def test_every_key_has_a_description():
    for section in (SCHEMA, *SCHEMA["$defs"].values()):
        assert [
            name for name, key in section["properties"].items() if not key.get("description")
        ] == []


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_fits_the_schema_and_loads_without_a_warning(path, tmp_path):
    example = yaml.safe_load(path.read_text())
    VALIDATOR.validate(example)
    assert load_sample(example, tmp_path).warnings == ()


@pytest.mark.parametrize(
    "path", [("worker",), ("clusters", 0, "tls", "maxVerson"), ("listeners", 0, "adress")]
)
def test_the_schema_rejects_a_misspelt_key(path):
    with pytest.raises(jsonschema.ValidationError, match=path[-1]):
        VALIDATOR.validate(with_value(path, "1"))


def test_writing_out_a_default_changes_nothing(load):
    karmada = {"kubeconfig": "karmada.config"}  # the one section with a required key
    plain = load(json.dumps(with_value(("karmada",), karmada))).config
    for path, key in every_key().items():
        if "default" in key:
            written = with_value(path, key["default"])
            written["karmada"] = karmada | written.get("karmada", {})
            VALIDATOR.validate(written)
            assert load(json.dumps(written)).config.model_dump() == plain.model_dump(), path
