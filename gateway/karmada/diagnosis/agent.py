"""Whether a pull member's karmada-agent asks its member directly for streaming lists."""

from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError, decode
from gateway.karmada.client.direct import get
from gateway.karmada.client.members import KarmadaMember
from gateway.karmada.model.objects import Json
from gateway.kube.codec.documents import child, elements

AGENT = "karmada-agent"
DEPLOYMENT = f"/apis/apps/v1/namespaces/karmada-system/deployments/{AGENT}"
WATCH_LIST = "KUBE_FEATURE_WatchListClient"

# What Go's strconv.ParseBool takes for false. For any other text client-go keeps its default, on.
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


async def agent_is_direct(member: KarmadaMember, files: Files) -> bool | None:
    """None if its Deployment cannot be read, or does not tell."""
    if member.settings is None:
        return None
    try:
        _, body = await get(member.settings, files, DEPLOYMENT, member.token)
        return streams_directly(child(decode(body), "spec", "template", "spec"))
    except ApiError:
        return None


def streams_directly(pod: Json) -> bool | None:
    """None if that depends on a value from a ConfigMap, a Secret or another variable."""
    containers = list(elements(pod, "containers"))
    agents = (c for c in containers if AGENT in (c.get("name"), _words(c)[0].rpartition("/")[2]))
    agent = next(agents, None) or next(iter(containers), None)
    if agent is None:
        return None
    variables = {each.get("name"): each for each in elements(agent, "env")}  # the last one wins
    has_flag = any(w.startswith("--kubeconfig") and w != "--kubeconfig=" for w in _words(agent))
    kubeconfig = variables.get("KUBECONFIG", {})
    if has_flag or kubeconfig.get("value") or kubeconfig.get("valueFrom"):
        return False
    if WATCH_LIST not in variables:
        return None if agent.get("envFrom") else True
    value = str(variables[WATCH_LIST].get("value") or "")
    return None if variables[WATCH_LIST].get("valueFrom") or "$(" in value else value not in _FALSE


def _words(container: Json) -> list[str]:
    return [*(container.get("command") or [""]), *(container.get("args") or ())]
