"""What preflight says about a cluster whose own settings check no fields."""

from gateway.http.messages import Response
from gateway.kube.translate.objects.findings import UNKNOWN_FIELD
from gateway.kube.translate.policy import servers_warning, unknown_field
from gateway.preflight.check import _silent_loss


def test_a_misspelled_field_is_named():
    warning = servers_warning(unknown_field("datta"))
    checked = Response(201, [warning], verdict="lossy", fields=("immutable", UNKNOWN_FIELD))
    assert _silent_loss(checked).reasons == (
        "dropped with no Warning: immutable; set translate.emulate: current",
        'unknown field "datta"',
    )
