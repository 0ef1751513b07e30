"""Containers, with their probes and hooks."""

from gateway.kube.codec.documents import child
from gateway.kube.translate.rules.model import (
    Adaptation,
    Gate,
    StandIn,
    When,
    advisory,
    is_,
    lossy,
    unsafe,
)
from gateway.kube.translate.rules.place import Place

_STARTUP_PROBE = Gate("StartupProbe", 18, 20)
_LONGEST_DELAY = 2**31 - 1


def _needs_no_restart(place: Place) -> bool:
    return all((each or {}).get("restartPolicy") == "NotRequired" for each in place.value)


def _only_readiness(place: Place) -> bool:
    return bool(place.parent.get("readinessProbe")) and not place.parent.get("livenessProbe")


def _liveness_delay(place: Place) -> StandIn | None:
    startup, liveness = place.value, child(place.parent, "livenessProbe")
    own_delay = liveness.get("initialDelaySeconds") or 0
    if not liveness or type(own_delay) is not int:
        return None
    probing = (startup.get("failureThreshold") or 3) * (startup.get("periodSeconds") or 10)
    longest_start = (startup.get("initialDelaySeconds") or 0) + probing
    return StandIn(value=min(max(own_delay, longest_start), _LONGEST_DELAY))


def _tcp_probe(place: Place) -> StandIn | None:
    port = place.value.get("port")
    is_alone = not any(place.parent.get(name) for name in ("exec", "httpGet"))
    return StandIn(value={"port": port}) if port and is_alone else None


def _sleep_command(place: Place) -> StandIn:
    return StandIn(value={"command": ["sleep", str(place.value.get("seconds") or 0)]})


RULES = [
    lossy(
        "Container.resizePolicy",
        "resources change only when the pod is replaced",
        Gate("InPlacePodVerticalScaling", 33),
        done_anyway=When("all `NotRequired`", _needs_no_restart),
        example=[{"resourceName": "cpu", "restartPolicy": "RestartContainer"}],
    ),
    unsafe(
        "Container.restartPolicy",
        "a sidecar becomes a plain init container, and the pod never starts",
        when=When("on an init container", lambda place: "initContainers" in place.steps),
        gate=Gate("SidecarContainers", 29, 33),
        example="Always",
        under="initContainers",
    ),
    unsafe(
        "Container.restartPolicy",
        "the container is restarted by the pod's policy instead",
        Gate("ContainerRestartRules", 35),
        example="Never",
    ),
    unsafe(
        "Container.restartPolicyRules",
        "the container is restarted by the pod's policy instead",
        Gate("ContainerRestartRules", 35),
        example=[{"action": "Restart", "exitCodes": {"operator": "In", "values": [1]}}],
    ),
    advisory(
        "Container.startupProbe",
        "a container that never starts is not restarted",
        when=When("beside a readiness probe and no liveness probe", _only_readiness),
        gate=_STARTUP_PROBE,
        example={"tcpSocket": {"port": 80}},
    ),
    lossy(
        "Container.startupProbe",
        "the pod counts as ready before the container has started",
        _STARTUP_PROBE,
        adaptation=Adaptation(
            "the liveness probe waits for as long as the start may take",
            _liveness_delay,
            into=("livenessProbe", "initialDelaySeconds"),
        ),
        example={"tcpSocket": {"port": 80}},
    ),
    unsafe(
        "Container.volumeDevices",
        "the container starts without the block device",
        Gate("BlockVolume", 13, 18),
    ),
    unsafe("EnvVarSource.fileKeyRef", "the variable has no value", Gate("EnvFiles", 35)),
    lossy(
        "Lifecycle.stopSignal",
        "the container gets its image's stop signal",
        Gate("ContainerStopSignals", None),
        example="SIGUSR1",
    ),
    lossy(
        "LifecycleHandler.sleep",
        "the hook runs the image's sleep command instead",
        Gate("PodLifecycleSleepAction", 30, 34),
        empty_matters=True,
        adaptation=Adaptation(
            "it is written as a command", _sleep_command, into=("exec",), is_exact=False
        ),
        example={"seconds": 5},
    ),
    lossy(
        "Probe.grpc",
        "the probe checks only that the TCP port is open",
        Gate("GRPCContainerProbe", 24, 27, hidden_in=23),
        adaptation=Adaptation(
            "it is written as a TCP probe", _tcp_probe, into=("tcpSocket",), is_exact=False
        ),
        example={"port": 80},
    ),
    lossy(
        "Probe.terminationGracePeriodSeconds",
        "the pod's grace period applies",
        Gate("ProbeTerminationGracePeriod", 25, 28),
    ),
    unsafe(
        "ResourceRequirements.claims",
        "the pod starts without the devices that it claims",
        Gate("DynamicResourceAllocation", 34),
    ),
    lossy(
        "SecurityContext.procMount",
        "/proc stays masked",
        Gate("ProcMountType", 33),
        done_anyway=is_("Default"),
        example="Unmasked",
    ),
    unsafe(
        "SecurityContext.runAsGroup",
        "the processes run in the image's group",
        Gate("RunAsGroup", 14, 21),
        also=["PodSecurityContext.runAsGroup"],
    ),
    unsafe(
        "WindowsSecurityContextOptions.gmsaCredentialSpec",
        "the container has no domain identity",
        Gate("WindowsGMSA", 16, 18),
        also=["WindowsSecurityContextOptions.gmsaCredentialSpecName"],
    ),
    unsafe(
        "WindowsSecurityContextOptions.hostProcess",
        "the container runs isolated from the node",
        Gate("WindowsHostProcessContainers", 23, 26),
        done_anyway=is_(False),
    ),
    unsafe(
        "WindowsSecurityContextOptions.runAsUserName",
        "the processes run as the image's user",
        Gate("WindowsRunAsUserName", 17, 18),
    ),
]
