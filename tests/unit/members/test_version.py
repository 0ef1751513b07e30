import pytest

from gateway.members.version import MAX_ANSWER_BYTES, VersionAnswer


@pytest.mark.parametrize(
    ("status", "body", "version", "fault"),
    [
        (200, b'{"gitVersion": "v1.16.4-eks.1"}', "v1.16.4-eks.1", ""),
        (200, b'{"gitVersion": "<b>"}', "", "its /version is not that of Kubernetes"),
        (200, b"[1]", "", "its /version is not that of Kubernetes"),
        (401, b'{"gitVersion": "v1.2.3"}', "", "its /version answers 401"),
    ],
)
def test_only_a_version_is_taken_for_one(status, body, version, fault):
    answer = VersionAnswer()
    answer.feed(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
    assert (answer.done, answer.version, answer.fault) == (True, version, fault)


def test_an_endless_version_is_given_up():
    answer = VersionAnswer()
    answer.feed(b"HTTP/1.1 200 OK\r\n\r\n")
    assert not answer.done
    answer.feed(bytes(MAX_ANSWER_BYTES))
    assert answer.done
