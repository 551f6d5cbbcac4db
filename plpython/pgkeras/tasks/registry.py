"""The tasks. Each is a folder of its name here, with spec, backend/task.py and worker/task.py.

A task's spec has NAMES, the values of `Target.TASK` that it answers for, and FUNCTION, the SQL function that fits it.
A task that makes up its own target has that kind in backend/target.py and worker/target.py, under the folder's name.
"""

from __future__ import annotations

import importlib
from types import ModuleType

TASKS = ("supervised", "anomaly", "forecast")


def task_specs() -> dict[str, ModuleType]:
    return {folder: importlib.import_module(f"pgkeras.tasks.{folder}.spec") for folder in TASKS}


def task_module(name: str, process: str) -> ModuleType:
    """Import the code that one process, "backend" or "worker", has for the task with this name."""
    (folder,) = (folder for folder, spec in task_specs().items() if name in spec.NAMES)
    return importlib.import_module(f"pgkeras.tasks.{folder}.{process}.task")
