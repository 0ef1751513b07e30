"""Asking the member whether a caller may make a write, before the gateway spends anything on it."""

from gateway.http.messages import Request, with_length
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import Refusal, ask, subrequest

# What a write may cost before that, as an effort. The usual write needs no question.
FREE_EFFORT = 64 * 1024

_NO_ENCODING = (b"Content-Type", b"application/vnd.skewgate.nothing")
_PASSED_AUTHORISATION = (400, 404, 405, 406, 415)


class Rights:
    def __init__(self, member: Handler, request: Request, target: bytes) -> None:
        self._member, self._request, self._target = member, request, target
        self._has_asked = False

    async def confirm(self) -> None:
        """Raises Refusal, with the member's own answer.

        A server authorises a request before it looks at the body, and cannot store this one.
        """
        if not self._has_asked:
            trial = subrequest(self._request, self._request.method, self._target, _NO_ENCODING)
            trial.body, trial.headers = b"{", with_length(trial.headers, b"{")
            response = await ask(self._member, trial)
            self._has_asked = True
            if response.status not in _PASSED_AUTHORISATION:
                raise Refusal(response)

    async def confirm_for(self, effort: int) -> None:
        if effort > FREE_EFFORT:
            await self.confirm()
