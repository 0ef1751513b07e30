"""Runs tests on each TLS engine of the listeners."""

import pytest

ENGINES = ("openssl", "boringssl")

# Sets the fixture `engine`. Use it as a decorator, or as a module's `pytestmark`.
BOTH_ENGINES = pytest.mark.parametrize("engine", ENGINES)
