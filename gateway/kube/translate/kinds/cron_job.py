"""CronJob: both versions have the same fields, but the job and pod templates grow every release."""

from gateway.kube.translate.kinds.model import Kind, Representation, one_of

JOB = "spec.jobTemplate.spec"
POD = f"{JOB}.template.spec"

V1 = Representation(("batch/v1",))

V1BETA1 = Representation(
    ("batch/v1beta1",),
    propagation="Orphan",
    undetectable_gates={f"{JOB}.ttlSecondsAfterFinished": "TTLAfterFinished"},
    # Alpha, and so off by default, in some release that has no batch/v1 CronJob.
    gated=frozenset(
        {
            "csi",
            "ephemeral",
            "fsGroupChangePolicy",
            "gmsaCredentialSpec",
            "gmsaCredentialSpecName",
            "overhead",
            "preemptionPolicy",
            "procMount",
            "runAsUserName",
            "setHostnameAsFQDN",
            "startupProbe",
            "topologySpreadConstraints",
        }
    ),
)

KIND = Kind(
    "CronJob",
    "cronjobs",
    (V1, V1BETA1),
    harmless={
        f"{JOB}.completionMode": one_of("NonIndexed"),
        f"{JOB}.podReplacementPolicy": one_of("TerminatingOrFailed"),
        f"{JOB}.suspend": one_of(False),
        f"{POD}.hostUsers": one_of(True),
        f"{POD}.preemptionPolicy": one_of("PreemptLowerPriority"),
        f"{POD}.setHostnameAsFQDN": one_of(False),
    },
)
