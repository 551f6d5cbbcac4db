"""One switch for the size of the long tests: a few rounds under `make test`, the full numbers under `make soak`."""

import os

import pytest

SOAK = bool(os.environ.get("PGKERAS_SOAK"))
soak_only = pytest.mark.skipif(not SOAK, reason="slow; `make soak` runs it")


def size(quick, full):
    return full if SOAK else quick
