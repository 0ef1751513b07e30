"""Which versions each setting adds."""

import pytest

from gateway.config.translate import Translate
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.member.catalog import Catalog

RELEASED = {
    "ingresses": {"networking.k8s.io/v1", "networking.k8s.io/v1beta1", "extensions/v1beta1"},
    "ingressclasses": {"networking.k8s.io/v1", "networking.k8s.io/v1beta1"},
    "cronjobs": {"batch/v1", "batch/v1beta1"},
    "poddisruptionbudgets": {"policy/v1", "policy/v1beta1"},
    "horizontalpodautoscalers": {"autoscaling/v2", "autoscaling/v2beta2"},
    "endpointslices": {"discovery.k8s.io/v1", "discovery.k8s.io/v1beta1"},
    "runtimeclasses": {"node.k8s.io/v1", "node.k8s.io/v1beta1"},
}


def offered(**settings):
    added = AddedVersions(Translate(**settings), Catalog(None, 0))
    return {
        (version, kind.resource)
        for kind in KINDS
        for version in kind.api_versions
        if added.may_add(version, kind.resource)
    }


def test_enabled_alone_means_both_and_serves_every_version_that_it_did():
    expected = {(version, name) for name, versions in RELEASED.items() for version in versions}
    assert offered(emulate="both") == offered(enabled=True) >= expected


@pytest.mark.parametrize("enabled", [None, True])
def test_current_adds_no_beta_version_and_legacy_nothing_else(enabled):
    current, legacy = (offered(enabled=enabled, emulate=each) for each in ("current", "legacy"))
    assert {"beta" in version for version, _ in current} == {False}
    assert {"beta" in version for version, _ in legacy} == {True}
    assert offered(enabled=enabled, emulate="both") == current | legacy


def test_exclude_takes_out_a_version_or_one_resource_of_it():
    less = offered(emulate="both", exclude=["storage.k8s.io/v1beta1", "batch/v1/cronjobs"])
    assert offered(emulate="both") - less == {
        ("storage.k8s.io/v1beta1", "csidrivers"),
        ("storage.k8s.io/v1beta1", "storageclasses"),
        ("batch/v1", "cronjobs"),
    }


def test_the_default_is_current_and_enabled_false_turns_any_mode_off():
    assert Translate().mode == "current"
    assert Translate(enabled=False).mode == Translate(enabled=False, emulate="both").mode == "off"
