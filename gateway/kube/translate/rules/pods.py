"""A pod's own settings."""

from gateway.kube.translate.rules.model import Gate, advisory, is_, lossy, repeats, unsafe

RULES = [
    advisory(
        "PodSecurityContext.fsGroupChangePolicy",
        "ownership is changed at every mount",
        Gate("ConfigurableFSGroupPolicy", 20, 23),
        done_anyway=is_("Always"),
        example="OnRootMismatch",
    ),
    advisory(
        "PodSecurityContext.seLinuxChangePolicy",
        "volumes are relabelled file by file, which is slower",
        Gate("SELinuxChangePolicy", 33),
        done_anyway=is_("Recursive"),
        example="MountOption",
    ),
    unsafe(
        "PodSecurityContext.supplementalGroupsPolicy",
        "the processes also get the image's groups",
        Gate("SupplementalGroupsPolicy", 33),
        done_anyway=is_("Merge"),
        example="Strict",
    ),
    lossy(
        "PodSpec.enableServiceLinks",
        "the containers get environment variables for every Service",
        done_anyway=is_(True),
        example=False,
    ),
    unsafe(
        "PodSpec.ephemeralContainers",
        "the containers never run",
        Gate("EphemeralContainers", 23, 25),
    ),
    unsafe(
        "PodSpec.hostUsers",
        "root in the pod is root on the node",
        Gate("UserNamespacesSupport", 33),
        done_anyway=is_(True),
        example=False,
    ),
    lossy(
        "PodSpec.hostnameOverride",
        "the pod keeps its usual host name",
        Gate("HostnameOverride", 35),
    ),
    advisory(
        "PodSpec.os",
        "a node with another operating system does not reject the pod",
        Gate("IdentifyPodOS", 24, 25),
        example={"name": "linux"},
    ),
    unsafe("PodSpec.readinessGates", "the pod gets traffic before its gates are open"),
    unsafe(
        "PodSpec.resourceClaims",
        "the pod starts without the devices that it claims",
        Gate("DynamicResourceAllocation", 34),
    ),
    unsafe(
        "PodSpec.resources",
        "the pod runs without these requests and limits",
        Gate("PodLevelResources", 34),
        example={"limits": {"cpu": "1"}},
    ),
    unsafe(
        "PodSpec.runtimeClassName",
        "the pod runs in the default runtime, outside its sandbox",
        Gate("RuntimeClass", 14, 20),
    ),
    lossy(
        "PodSpec.setHostnameAsFQDN",
        "the host name is the short one",
        Gate("SetHostnameAsFQDN", 20, 22),
        done_anyway=is_(False),
    ),
    unsafe(
        "PodSpec.shareProcessNamespace",
        "the containers cannot see or signal each other",
        Gate("PodShareProcessNamespace", 12, 17),
        done_anyway=is_(False),
    ),
    advisory(
        "PodStatus.hostIPs",
        "only the first address is recorded",
        done_anyway=repeats("hostIP", lambda address: [{"ip": address}]),
    ),
    advisory(
        "PodStatus.podIPs",
        "only the first address is recorded",
        done_anyway=repeats("podIP", lambda address: [{"ip": address}]),
    ),
]
