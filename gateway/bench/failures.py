"""Why an operation failed, in few enough words to count by."""

import errno
import os
import ssl

import trio

from gateway.text import printable


class ServerFault(Exception):
    """The server broke the exchange off, or broke its rules. The message is the cause."""


FAILURES = (ServerFault, OSError, trio.TooSlowError)

CLOSED = "closed by the server"
NOT_RESUMED = "session not resumed"
WRONG_BODY = "wrong body"

# By a part of the cause; the first that fits is used.
_FIXES = {
    "mismatch": "give a name from its certificate with --server-name",
    "certificate not trusted": "give its CA with --ca-file, or use --insecure",
    "certificate required": "give a client certificate with --cert-file and --key-file",
    "protocol version": "offer another version with --tls",
    "unsupported protocol": "offer another version with --tls",
    "handshake failure": "it may want other --suites or --groups, or a client certificate",
    "no application protocol": "offer another protocol with --alpn",
    "wrong version number": "this port does not seem to speak TLS",
    "record layer failure": "this port does not seem to speak TLS",
    "connection refused": "check the URL's host and port",
    "too many open files": "raise `ulimit -n`, or lower --concurrency",
    "cannot assign requested address": "local ports ran out; wait a minute and run for less time",
    "timed out": "raise --timeout if the server is just slow",
    "HTTP 401": "give a valid token with --token-file",
    NOT_RESUMED: "the server issues no tickets, or does not take them back",
}


def cause_of(error: BaseException) -> str:
    match error:
        case trio.TooSlowError():
            return "timed out"
        case ssl.SSLCertVerificationError():
            return printable(f"certificate not trusted: {error.verify_message.rstrip('.')}")
        case ssl.SSLEOFError() | ssl.SSLZeroReturnError():
            return CLOSED
        case ssl.SSLError():
            reason = error.reason or "unknown error"
            return "TLS: " + reason.lower().replace("_", " ")
        case OSError(errno=int(code)) if code in errno.errorcode:
            return os.strerror(code).lower()
    return printable(str(error))


def with_fix(cause: str) -> str:
    fix = next((fix for part, fix in _FIXES.items() if part in cause), None)
    return f"{cause} ({fix})" if fix else cause
