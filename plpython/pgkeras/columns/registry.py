"""The kinds of column. Each is a folder of its name here, with spec.py, backend.py and worker.py."""

from __future__ import annotations

import importlib
from types import ModuleType

from pgkeras.tasks.registry import TASKS

# A column becomes the first kind that takes it.
FEATURE_KINDS = (
    *("ranked", "calendar", "number", "embedded", "tags", "text", "code", "category", "sequence", "array", "match"),
    *("image", "embedded_image", "pixels"),
)
TARGET_KINDS = ("step_labels", "tensor", "quantity", "classes", "quantities", "label_set", "vector")
EXTRA_KINDS = ("weight",)
GROUP_KEY_KIND = "group_key"
"""Only the argument group_by makes a feature of this kind."""


def kind_module(kind: str, process: str) -> ModuleType:
    """Import the code that one process, "backend" or "worker", has for a kind."""
    name = f"tasks.{kind}.{process}.target" if kind in TASKS else f"columns.{kind}.{process}"
    return importlib.import_module(f"pgkeras.{name}")
