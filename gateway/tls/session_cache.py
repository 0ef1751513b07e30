"""Turning off OpenSSL's cache of sessions, from which a TLS 1.2 caller can resume with no ticket.

The `ssl` module has no call for that, so this calls the library that the module is linked with.
"""

import _ssl
import ctypes
import functools
import ssl
from collections.abc import Callable

_SET_SESSION_CACHE_MODE, _OFF = 44, 0  # from <openssl/ssl.h>


def turn_off(context: ssl.SSLContext) -> None:
    """It does nothing on a Python that has OpenSSL built in, and hides its functions."""
    if control := _control_function():
        # In CPython the SSL_CTX pointer follows the object's header. aiofastnet reads it there too.
        pointer = ctypes.c_void_p.from_address(id(context) + object.__basicsize__)
        control(pointer, _SET_SESSION_CACHE_MODE, ctypes.c_long(_OFF), None)


@functools.cache
def _control_function() -> Callable[..., object] | None:
    """Looked up through the module's own file, as the process may hold a second OpenSSL."""
    path = getattr(_ssl, "__file__", None)
    return getattr(ctypes.CDLL(path), "SSL_CTX_ctrl", None) if path else None
