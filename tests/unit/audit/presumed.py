"""A member of any release that needs no server, and objects that old members cannot hold."""

import copy
import functools
from dataclasses import replace
from types import SimpleNamespace

from gateway.audit import kinds
from gateway.audit.abilities import AbilitiesAfterUpgrade, answered
from gateway.audit.examine import examine
from gateway.audit.results import State
from gateway.audit.works import propagated_by
from gateway.config.translate import Translate
from gateway.kube.translate.objects.convert import in_asked_version, to_member
from gateway.kube.translate.objects.samples import sample
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES, questions
from gateway.kube.translate.rules.place import NO_FACTS, follow
from tests.unit.translate import current_objects as the

NAMESPACE = "shop"


class Member(AbilitiesAfterUpgrade):
    def __init__(self, minor, own_gateway=None):
        super().__init__(SimpleNamespace(direct=None), minor)
        self._own_gateway = own_gateway

    async def _answer(self, question, view):
        if isinstance(question, questions.GatewayInMember):
            return self._own_gateway
        if isinstance(question, questions.HasConfigMap):
            return True
        return await super()._answer(question, view)

    async def store(self, written, emulate="current"):
        """What it holds after a write through the gateway. None if it lacks the kind."""
        kind, asked = kind_of(written), written["apiVersion"]
        if not (served := await self.versions_of(kind)):
            return None

        def translate(view):
            translated = to_member(view, written)
            answered(translated.review)
            return translated.obj

        view = await self.view(kind, asked if asked in served else served[0])
        facts = self.facts_under(Translate(emulate=emulate))
        return await self.settle(translate, replace(view, asked=asked, facts=facts), NAMESPACE)

    async def examine(self, stored, work=None):
        """`stored` may be from an older release, and is converted as a server would."""
        kind, stored = kind_of(stored), copy.deepcopy(stored)
        version = (await self.versions_of(kind))[0]
        in_asked_version(View(kind, version, stored["apiVersion"]), stored)
        propagated = work and propagated_by(work_of(work))
        step = functools.partial(examine, stored, propagated[0] if propagated else None, None)
        return await self.settle(step, await self.view(kind, version), NAMESPACE)


def kind_of(obj):
    return kinds.built_in(obj["apiVersion"], obj["kind"])


def work_of(manifest, applied="True"):
    return {
        "metadata": {"name": "work"},
        "spec": {"workload": {"manifests": [manifest]}},
        "status": {"conditions": [{"type": "Applied", "status": applied}]},
    }


def stale_in(exam):
    return [each for each in exam.remarks.values() if each.state is State.STALE]


def made_from_rules():
    """For each rule about a field: that field in a kind that has it, and in a CronJob."""
    alike = ("Pod", "PodTemplate", "ReplicaSet", "ReplicationController", "VolumeAttachment")
    found = {}
    for field, rules in RULES.items():
        for number, rule in enumerate(each for each in rules if each.releases is None):
            first = None
            for kind in sorted(kinds.audited(), key=lambda kind: kind.name != "Deployment"):
                view = kinds.presumed_view(kind, kind.api_versions[0], replace(NO_FACTS, minor=34))
                if kind.name in alike or (first and kind.name != "CronJob"):
                    continue
                if (made := sample(view, field, rule)) and "metadata" not in made[1]:
                    first = found[f"{kind.name}-{field}-{number}"] = _valid(*made)
    return found


def _valid(obj, steps):
    """A question about a gate may be invalid. A hook or a probe has only one action."""
    parent = follow(obj, steps[:-1])
    parent.pop({"sleep": "exec", "grpc": "tcpSocket"}.get(steps[-1]), None)
    parent |= {"maxUnavailable": 0} if steps[-1] == "maxSurge" else {}
    foreign = {"CustomResourceDefinition": "version", "PersistentVolume": "resources"}
    obj.get("spec", {}).pop(foreign.get(obj["kind"]), None)
    return obj


def _with_values():
    """For the rules about values that have an adaptation."""
    zone, job_name = "topology.kubernetes.io/zone", "batch.kubernetes.io/job-name"
    term = {"topologyKey": zone, "labelSelector": {"matchLabels": {job_name: "a"}}}
    owned = the.new("v1", "ConfigMap")
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "CronJob", "name": "a", "uid": "1"}
    ]
    classes = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
    rule = {"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "verbs": ["get"]}
    name = {"fieldRef": {"fieldPath": f"metadata.labels['{job_name}']"}}
    probes = {key: {"tcpSocket": {"port": 80}} for key in ("startupProbe", "livenessProbe")}
    role = {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}
    return {
        "nodeSelector": the.deployment(nodeSelector={zone: "a"}),
        "topologyKey": the.deployment(
            affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        ),
        "toleration": the.deployment(tolerations=[role]),
        "priorityClassName": the.deployment(priorityClassName="system-node-critical"),
        "fieldPath": the.deployment({"env": [{"name": "JOB", "valueFrom": name}]}),
        "startupProbe": the.deployment(probes),
        "selector": the.service(selector={job_name: "a"}),
        "ownerReference": owned,
        "quota": the.new(
            "v1", "ResourceQuota", spec={"scopeSelector": {"matchExpressions": [classes]}}
        ),
        "role": the.new(f"{the.RBAC}/v1", "Role", rules=[rule]),
    }


# A current server accepts each of these, unless it lacks a feature gate for it.
VALID = {
    key: obj
    for key, obj in (the.newer_fields() | _with_values()).items()
    if kinds.built_in(obj["apiVersion"], obj["kind"])
}
