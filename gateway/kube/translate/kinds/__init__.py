"""The kinds that can be translated. To add one, write its module and list it here."""

from gateway.kube.translate.kinds import (
    autoscaler,
    cron_job,
    disruption_budget,
    endpoint_slice,
    ingress,
    ingress_class,
    runtime_class,
)

# Served in every version by `enabled: true` alone.
BASIC_KINDS = (
    ingress.KIND,
    ingress_class.KIND,
    cron_job.KIND,
    disruption_budget.KIND,
    autoscaler.KIND,
    endpoint_slice.KIND,
    runtime_class.KIND,
)
CURRENT_KINDS = BASIC_KINDS
KINDS = CURRENT_KINDS
