import pytest

from gateway.http.connection import bad_request, too_large
from gateway.http.failures import Cause, Failure, Side, caller_left, out_of_memory
from gateway.members.descriptors import out_of_descriptors


@pytest.mark.parametrize(
    ("failure", "side"),
    [
        (bad_request("why"), Side.CALLER),
        (caller_left(), Side.CALLER),
        (too_large(431, "what", "maxHeaders"), Side.CALLER),
        (Failure("an answer", cause=Cause.TOO_LARGE), Side.MEMBER),
        (Failure("why", 503, cause=Cause.UNREACHABLE), Side.MEMBER),
        (Failure("a handshake", cause=Cause.TLS_EXPIRED), Side.MEMBER),
        (out_of_memory(), Side.GATEWAY),
        (out_of_descriptors(), Side.GATEWAY),
        (Failure("ours", cause=Cause.CLIENT_CERTIFICATE), Side.GATEWAY),
        (Failure("a bug", 500, cause=Cause.INTERNAL), Side.GATEWAY),
    ],
)
def test_a_failure_knows_who_is_at_fault(failure, side):
    assert failure.side is side
