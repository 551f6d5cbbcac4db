"""What runs where the data lies: the aggregates' steps, and the workers' lives."""

import importlib
from typing import Any

_FOR_OLD_BODIES = {
    "Session": "db.session",
    "reply": "entry",
    "exchange": "engine.site.steps",
    "feed": "engine.site.steps",
    "finish_pass": "engine.site.steps",
}


def __getattr__(name: str) -> Any:
    """What the SQL bodies of 0.1.0 import. Late, since a connection that only predicts needs none of it."""
    if name not in _FOR_OLD_BODIES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"pgkeras.{_FOR_OLD_BODIES[name]}"), name)
