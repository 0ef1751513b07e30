"""What post-render.sh keeps when it runs again, and what it adds when asked."""

import json

import pytest
import yaml

from tests.lab.manifests import AGENT, APISERVER, IMAGE, Manifests, post_render


@pytest.mark.parametrize(
    "saved", [json.dumps, yaml.safe_dump, lambda it: yaml.safe_dump(it).replace("\n", "\r\n")]
)
def test_the_agents_settings_stay_when_its_image_changes(saved):
    first = Manifests(post_render("agent", IMAGE, input=AGENT))
    running, edited = first.only("Deployment"), first.only("ConfigMap")
    again = Manifests(post_render("agent", "sg:2", input=saved(running)))
    assert [each["kind"] for each in again] == ["Deployment"]
    assert again.container()["image"] == "sg:2"

    edited["data"]["skewgate.yaml"] += "limits: {maxConnections: 1234}\n"
    both = {"apiVersion": "v1", "kind": "List", "items": [running, edited]}
    assert Manifests(post_render("agent", "sg:2", input=saved(both))).only("ConfigMap") == edited


@pytest.mark.parametrize(("variant", "manifest"), [("agent", AGENT), ("connect", APISERVER)])
def test_a_pull_secret_joins_those_of_the_pod_and_stays(variant, manifest):
    manifest += "      imagePullSecrets: [{name: karmada}]\n"
    once = Manifests(post_render(variant, IMAGE, "2026", input=manifest))
    assert {each["name"] for each in once.pod["spec"]["imagePullSecrets"]} == {"karmada", "2026"}
    for arguments in ([], ["2026"]):
        again = post_render(variant, IMAGE, *arguments, input=json.dumps(once.only("Deployment")))
        assert Manifests(again).pod == once.pod


def test_a_pull_secret_that_is_no_name_is_refused():
    result = post_render("connect", IMAGE, 'a"}]')
    assert (result.returncode, result.stdout) == (2, "")
    assert "pull secret's name" in result.stderr
