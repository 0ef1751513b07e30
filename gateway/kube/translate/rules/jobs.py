"""Jobs and CronJobs."""

from gateway.kube.translate.rules.model import Gate, When, advisory, is_, lossy, unsafe
from gateway.kube.translate.rules.place import Place


def _is_default_replacement(place: Place) -> bool:
    """A member that honours a pod failure policy waits for a pod to fail before it replaces it."""
    return bool(
        place.value == ("Failed" if place.parent.get("podFailurePolicy") else "TerminatingOrFailed")
    )


RULES = [
    lossy(
        "CronJobSpec.timeZone",
        "the schedule follows the controller manager's time zone",
        Gate("CronJobTimeZone", 25, 27),
        example="Etc/UTC",
    ),
    unsafe(
        "JobSpec.backoffLimitPerIndex",
        "failures count against the whole Job",
        Gate("JobBackoffLimitPerIndex", 29, 33),
    ),
    unsafe(
        "JobSpec.completionMode",
        "the pods get no index, so all do the same part of the work",
        Gate("IndexedJob", 22, 24),
        done_anyway=is_("NonIndexed"),
        example="Indexed",
    ),
    unsafe(
        "JobSpec.managedBy",
        "the built-in controller runs the Job as well",
        Gate("JobManagedBy", 32),
        done_anyway=is_("kubernetes.io/job-controller"),
        example="example.com/queue",
    ),
    unsafe(
        "JobSpec.maxFailedIndexes",
        "the Job goes on past that many failures",
        Gate("JobBackoffLimitPerIndex", 29, 33),
    ),
    unsafe(
        "JobSpec.podFailurePolicy",
        "failures that should end the Job are retried, and all count",
        Gate("JobPodFailurePolicy", 26, 31),
        example={
            "rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}]
        },
    ),
    lossy(
        "JobSpec.podReplacementPolicy",
        "a pod is replaced while it is still terminating",
        Gate("JobPodReplacementPolicy", 29, 34),
        done_anyway=When(
            '`"TerminatingOrFailed"`, or `"Failed"` beside a `podFailurePolicy`',
            _is_default_replacement,
        ),
        example="Failed",
    ),
    unsafe("JobSpec.scheduling", "the pods start one by one, not as a group"),
    unsafe(
        "JobSpec.successPolicy",
        "the Job is complete only once every pod has succeeded",
        Gate("JobSuccessPolicy", 31, 33),
        example={"rules": [{"succeededCount": 1}]},
    ),
    unsafe(
        "JobSpec.suspend",
        "the Job runs at once",
        Gate("SuspendJob", 22, 24),
        done_anyway=is_(False),
    ),
    advisory(
        "JobSpec.ttlSecondsAfterFinished",
        "the finished Job stays until it is deleted",
        Gate("TTLAfterFinished", 21, 23),
    ),
]
