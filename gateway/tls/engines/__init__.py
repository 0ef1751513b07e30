"""The TLS libraries that a listener can run on. `tls.engine` chooses one."""

import importlib.util

from gateway.tls.engines.base import ServerContext
from gateway.tls.engines.openssl import OpenSslContext
from gateway.tls.policy import Policy


def context_class(engine: str) -> type[ServerContext]:
    if engine == "boringssl":
        from gateway.tls.engines.boringssl import BoringSslContext  # it imports an optional library

        return BoringSslContext
    return OpenSslContext


def unsupported_settings(
    engine: str, policy: Policy, *, suites_listed: bool
) -> list[tuple[str, str]]:
    """For each setting under `tls` that rules this engine out: its key, and why."""
    if engine == "boringssl" and not importlib.util.find_spec("utls"):
        fix = "install skewgate[boringssl], or set this to openssl"
        return [("engine", f"boringssl needs the package utls, which is missing; {fix}")]
    return list(context_class(engine).unsupported(policy, suites_listed=suites_listed))
