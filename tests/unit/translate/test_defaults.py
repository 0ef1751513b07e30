"""The defaults that are sent with a server-side apply, and substitutes for refused values."""

import pytest

from gateway.kube.schema.model import ANYTHING
from gateway.kube.translate.kinds import webhooks
from gateway.kube.translate.versions.defaults import apply_with_defaults
from gateway.kube.translate.versions.translation import Translation
from tests.unit.translate.manifests import webhook

V1, V1BETA1 = webhooks.MUTATING.api_versions


@pytest.mark.parametrize(("manager", "policy"), [("owner", "Ignore"), ("other", None)])
def test_only_its_owner_resets_an_omitted_field_to_the_default(manager, policy):
    owned = {"f:webhooks": {'k:{"name":"a"}': {"f:failurePolicy": {}}}}
    entry = {"manager": "owner", "operation": "Apply", "fieldsV1": owned}
    live = {
        "metadata": {"managedFields": [entry]},
        "webhooks": [webhook("a", failurePolicy="Fail")],
    }

    applied = {"webhooks": [webhook("new"), webhook("a")]}
    new, existing = apply_with_defaults(webhooks.V1BETA1, applied, live, manager)["webhooks"]
    assert (new["failurePolicy"], existing.get("failurePolicy")) == ("Ignore", policy)


@pytest.mark.parametrize(("on_the_member", "seen"), [("NoneOnDryRun", "Some"), ("None", "None")])
def test_a_refused_value_reads_back_only_while_its_substitute_is_stored(on_the_member, seen):
    translation = Translation(webhooks.MUTATING, V1BETA1, V1)
    stored, _ = translation.for_member({"webhooks": [webhook(sideEffects="Some")]}, ANYTHING)
    assert stored["webhooks"][0]["sideEffects"] == "NoneOnDryRun"

    stored["webhooks"][0]["sideEffects"] = on_the_member
    translation.for_caller(stored)
    assert stored["webhooks"][0]["sideEffects"] == seen
