"""Reading a gateway's /status."""

from tests.lab.gateway import eventually

BODY = b'{"gitVersion": "v1.15.12"}'
VERSION = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


def status(gateway):
    """Once every probe has ended."""
    return eventually(lambda: (s := gateway.admin("/status").json())["pendingLooks"] == 0 and s)


def clusters(gateway):
    return {cluster["name"]: cluster for cluster in status(gateway)["clusters"]}


def certificate(gateway, **fields):
    (found,) = [c for c in status(gateway)["certificates"] if fields.items() <= c.items()]
    return found
