"""Making true on a member what an adaptation relies on, with the caller's own credentials.

Each step is a create that may find its object there already, or a patch to one fixed value. So any
number of replicas can take it at once. For a dry run it is a dry run too.
"""

from functools import partial

from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paging import listed
from gateway.kube.api.subrequests import Refusal, as_dry_run, ask, get, object_in, send, succeeded
from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.member.facts import try_pod
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.questions import LabelledNamespaces, Prerequisite
from gateway.kube.translate.rules.scheduling import CRITICAL_CLASS, HIGHEST_PRIORITY
from gateway.kube.translate.rules.selectors import NAME_LABEL

MARK = "skewgate/prerequisite"  # an annotation that says what of the object is ours

CLASS_IS_MISSING = f"no PriorityClass with name {CRITICAL_CLASS}".encode()  # in a pod's refusal
MAX_REMEMBERED = 10_000

_NAMESPACES = "/api/v1/namespaces"


class Prerequisites:
    def __init__(self, member: Handler) -> None:
        self._member = member
        # The paths of objects that were last seen right, for callers who may not look.
        self._seen: set[str] = set()

    async def ensure(
        self, needed: Prerequisite, view: View, caller: Request, *, is_dry_run: bool
    ) -> str:
        """Empty once it holds. Otherwise the command that an administrator can run."""
        if len(self._seen) > MAX_REMEMBERED:
            self._seen.clear()
        if isinstance(needed, LabelledNamespaces):
            return await self._label(needed.names, caller, is_dry_run)
        return await self._make_class(view, caller, is_dry_run)

    async def _label(self, names: tuple[str, ...] | None, caller: Request, is_dry_run: bool) -> str:
        if names is None:
            try:
                found = listed(partial(ask, self._member), caller, _NAMESPACES)
                names = tuple([n["metadata"]["name"] async for n in found if not is_labelled(n)])
            except Refusal:
                return _label_command("NAME") + " for every namespace"
        refused = []
        for name in names:
            path = f"{_NAMESPACES}/{name}"
            response = await get(self._member, caller, path.encode())
            is_right = path in self._seen
            if succeeded(response):
                is_right = is_labelled(object_in(response))
            if response.status != 404 and not is_right:
                metadata = {"labels": {NAME_LABEL: name}, "annotations": {MARK: NAME_LABEL}}
                patch = {"metadata": metadata}
                response = await self._write(b"PATCH", path, patch, caller, is_dry_run)
                is_right = succeeded(response) and not is_dry_run
                if not succeeded(response) and response.status != 404:
                    refused.append(name)
            if is_right:
                self._seen.add(path)
            else:
                self._seen.discard(path)
        return " && ".join(map(_label_command, refused))

    async def _make_class(self, view: View, caller: Request, is_dry_run: bool) -> str:
        classes = priority_classes_path(view.facts.minor)
        command = f"kubectl create priorityclass {CRITICAL_CLASS} --value={HIGHEST_PRIORITY}"
        response = await get(self._member, caller, f"{classes}/{CRITICAL_CLASS}".encode())
        if succeeded(response):
            self._seen.add(classes)
            is_right = object_in(response).get("value") == HIGHEST_PRIORITY
            return "" if is_right else f"kubectl delete priorityclass {CRITICAL_CLASS} && {command}"
        made = {
            "metadata": {"name": CRITICAL_CLASS, "annotations": {MARK: "all"}},
            "value": HIGHEST_PRIORITY,
            "description": "Stands in for the system's priority classes outside kube-system.",
        }
        created = await self._write(b"POST", classes, made, caller, is_dry_run)
        if succeeded(created) or created.status == 409:
            self._seen.update(() if is_dry_run else [classes])
            return ""
        if response.status == 404:
            self._seen.discard(classes)
            return command
        # Whoever may create a pod can tell by one whether the class exists.
        spec = {"priorityClassName": CRITICAL_CLASS, "containers": [{"name": "a", "image": "a"}]}
        trial = await try_pod(self._member, view, caller, spec)
        is_missing = CLASS_IS_MISSING in trial.body
        return "" if succeeded(trial) or (classes in self._seen and not is_missing) else command

    async def _write(
        self, method: bytes, path: str, body: Object, caller: Request, is_dry_run: bool
    ) -> Response:
        target = as_dry_run(path.encode()) if is_dry_run else path.encode()
        response = await send(self._member, caller, method, target, body)
        if response.status == 429 or response.status >= 500:
            raise Refusal(response)
        return response


def priority_classes_path(minor: int) -> str:
    return f"/apis/scheduling.k8s.io/{'v1' if minor >= 14 else 'v1beta1'}/priorityclasses"


def is_labelled(namespace: Object) -> bool:
    metadata = child(namespace, "metadata")
    return child(metadata, "labels").get(NAME_LABEL) == metadata.get("name")


def _label_command(name: str) -> str:
    return f"kubectl label namespace {name} {NAME_LABEL}={name} --overwrite"
