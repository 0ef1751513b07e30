"""The gateway with a handler that answers at once: `python empty_handler.py serve --config FILE`.

What it still costs is the floor of this design: the event loop, TLS, and parsing and writing HTTP.
"""

import json

BODY = json.dumps({"kind": "ConfigMap", "padding": "x" * 2012}).encode()


def main() -> None:
    from gateway.cli.main import main as skewgate
    from gateway.http.messages import Request, Response
    from gateway.http.stream import CLOSED, Reply, Stream
    from gateway.listeners.caller import HttpCaller

    headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(BODY))]

    def answer(self: HttpCaller, request: Request, reply: Reply) -> Stream:
        reply.start(Response(200, headers, BODY))
        return CLOSED

    HttpCaller.handle = answer
    skewgate()


if __name__ == "__main__":
    main()
