"""What becomes of Karmada's write of one manifest, as the gateway's own rules judge it."""

from dataclasses import replace

from gateway.audit import kinds
from gateway.audit.abilities import Abilities, answered
from gateway.audit.results import Remark, State
from gateway.audit.works import NAMESPACE_PREFIX, Propagated
from gateway.kube.translate.objects.convert import to_member
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.policy import ALLOW_ANNOTATION, LossPolicy


async def findings_of(propagated: Propagated, abilities: Abilities) -> list[Finding] | None:
    """None if the member has no version of the kind, or the gateway does not add this one."""
    asked, settings = propagated.api_version, abilities.client.settings.translate
    kind = kinds.built_in(asked, propagated.name.kind)
    if kind is None:
        return []
    served = await abilities.versions_of(kind)
    if not served:
        return None
    view = await abilities.view(kind, asked if asked in served else served[0])
    facts = abilities.facts_under(settings)
    if asked not in served and (asked, kind.resource) not in facts.offered:
        return None
    manifest = propagated.manifest
    return await abilities.settle(
        lambda known: answered(to_member(known, manifest).review).findings,
        replace(view, asked=asked, facts=facts),
        propagated.name.namespace,
    )


def refusals(
    propagated: Propagated, findings: list[Finding] | None, abilities: Abilities
) -> list[Remark]:
    """Why Karmada cannot write it. Empty if it has."""
    settings = abilities.client.settings
    if propagated.is_applied:
        return []
    if findings is None:
        cause = f"the member does not serve {propagated.api_version} {propagated.name.kind}"
        fix = "keep the object off this member, or upgrade it"
        if not settings.translate.active:
            fix = "enrol the member with translation on, or keep the object off it"
        return [Remark("apiVersion", State.REFUSED, cause, fix)]
    policy = LossPolicy(settings.name, settings.translate)
    in_the_way = policy.refusing(propagated.manifest, findings) if settings.translate.active else []
    remarks = [
        Remark(
            each.path,
            State.REFUSED,
            f"the member cannot honour it, so {each.detail or 'it would have no effect'}",
            "do without it, keep the object off this member, or annotate it with "
            f"{ALLOW_ANNOTATION}: {each.name}",
        )
        for each in in_the_way
    ]
    if remarks or propagated.is_applied is None:
        return remarks
    # Karmada's message is left out, as it may quote a value of the object.
    fix = f"`kubectl -n {NAMESPACE_PREFIX}{settings.name} describe works` gives the reason"
    return [
        Remark("", State.REFUSED, "Karmada could not write it, and no field explains that", fix)
    ]
