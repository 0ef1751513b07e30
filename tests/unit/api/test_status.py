"""The gateway's own answers."""

import time
from email.utils import parsedate_to_datetime

from gateway.http.messages import header
from gateway.kube.api.status import status_response


def test_an_answer_has_a_date():
    date = header(status_response(400, "no").headers, b"date")
    assert abs(parsedate_to_datetime(date.decode()).timestamp() - time.time()) < 60


def test_the_reason_is_also_one_bounded_warning():
    response = status_response(503, 'skewgate: cluster "m":\r\n' + "é" * 10**5)
    warning = header(response.headers, b"warning")
    assert warning.startswith(rb'299 - "skewgate: cluster \"m\":\\r\\n')
    assert len(warning) < 16 * 1024
