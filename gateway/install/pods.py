"""Pods of the gateway's image that meet the Pod Security level `restricted`."""

import re
from collections.abc import Mapping, Sequence

from gateway import __version__
from gateway.errors import UsageError
from gateway.install.manifests import VERSION_LABEL
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import child, elements

USER_ID = 10443  # as in the Dockerfile
FILES = "/etc/skewgate"  # each volume is mounted below this, by its name
CONFIG_FILE = f"{FILES}/config/skewgate.yaml"
ADMIN_PORT = 9090
DEFAULT_IMAGE = f"skewgate:{__version__}"
# The first release that enforces `restricted`, which demands a seccomp profile. Older clusters
# often have a runtime from before Docker 20.10.10, whose default profile answers clone3 with EPERM:
# under it, the image's C library cannot start a thread.
RESTRICTED_FROM = (1, 23)

_IMAGE = re.compile(
    r"([\w.-]+(:\d+)?/|\[[0-9a-f:]+\](:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*"
    r"(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)


def check_image(image: str | None) -> str:
    """An API server takes any text, and only the kubelet would refuse it. Empty for None."""
    if image is None:
        return ""
    if not _IMAGE.fullmatch(image):
        raise UsageError(f"--image: {image!r} is not an image; give REPOSITORY:TAG, in lower case")
    return image


def check_pull_secrets(names: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
            raise UsageError(f"--image-pull-secret: {name!r} is not the name of a Secret")
    return tuple(dict.fromkeys(names))


def installed_image(deployment: Json) -> str:
    """The image of an earlier install. A tag that was its package's version follows the package."""
    containers = deployment["spec"]["template"]["spec"]["containers"]
    image: str = next((c["image"] for c in containers if c["name"] == "skewgate"), DEFAULT_IMAGE)
    repository, _, tag = image.rpartition(":")
    version = child(deployment, "metadata", "labels").get(VERSION_LABEL)
    return f"{repository}:{__version__}" if tag == version else image


def image_to_run(
    installed: Json | None, image: str, pull_secrets: Sequence[str]
) -> tuple[str, Sequence[str]]:
    """The image and its pull secrets: as asked, or else as in the gateway's Deployment."""
    if installed is None:
        return image or DEFAULT_IMAGE, pull_secrets
    earlier = elements(child(installed, "spec", "template", "spec"), "imagePullSecrets")
    return image or installed_image(installed), pull_secrets or [each["name"] for each in earlier]


def container(
    name: str, image: str, args: Sequence[str], resources: Json, volumes: Sequence[str]
) -> Json:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": list(args),
        "resources": resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": each, "mountPath": f"{FILES}/{each}", "readOnly": True} for each in volumes
        ],
    }


def gateway_container(
    image: str, ports: Mapping[str, int], resources: Json, volumes: Sequence[str]
) -> Json:
    """It serves CONFIG_FILE, of the volume `config`, whose admin port must be ADMIN_PORT."""
    named_ports = {**ports, "admin": ADMIN_PORT}
    return container("skewgate", image, ["serve", "--config", CONFIG_FILE], resources, volumes) | {
        "ports": [{"name": name, "containerPort": port} for name, port in named_ports.items()],
        "startupProbe": _probe("/livez", periodSeconds=1, failureThreshold=60),
        "readinessProbe": _probe("/readyz", periodSeconds=5, timeoutSeconds=5),
        # Lenient, since a restart cuts every watch and exec of a pod that may only be busy.
        "livenessProbe": _probe("/livez", timeoutSeconds=10, failureThreshold=6),
    }


def _probe(path: str, **timing: int) -> Json:
    return {"httpGet": {"path": path, "port": "admin"}, **timing}


def pod_template(
    labels: Json,
    main: Json,
    volumes: Mapping[str, Json],
    release: Release | None = None,
    pull_secrets: Sequence[str] = (),
    **spec: object,
) -> Json:
    """With one container and no service account token. An old `release` gets what it can run."""
    security: Json = {"runAsNonRoot": True, "runAsUser": USER_ID, "runAsGroup": USER_ID}
    if release is None or release >= RESTRICTED_FROM:
        security["seccompProfile"] = {"type": "RuntimeDefault"}
    if pull_secrets:
        spec["imagePullSecrets"] = [{"name": name} for name in pull_secrets]
    if release and release < (1, 18):
        main = {key: value for key, value in main.items() if key != "startupProbe"}
    return {
        "metadata": {"labels": labels},
        "spec": {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": security,
            "containers": [main],
            "volumes": [{"name": name, **source} for name, source in volumes.items()],
            **spec,
        },
    }
