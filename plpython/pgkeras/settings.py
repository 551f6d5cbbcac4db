"""The administrator's settings: a file beside the installed package, out of every database role's reach."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field

from pgkeras.errors import PREREQUISITE_STATE, PgKerasError

# This module avoids pathlib, whose imports would take 0.6 MB in every connection.
PACKAGE = os.path.dirname(__file__)
SETTINGS_FILE = os.path.join(os.path.dirname(PACKAGE), "pgkeras.json")


@dataclass(frozen=True)
class Settings:
    worker_python: str
    max_workers: int = 64
    shared_workers: int | None = None
    wait_seconds: float = 60
    idle_seconds: float = 60
    max_worker_megabytes: int | None = None
    worker_environment: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        megabytes, variables = self.max_worker_megabytes, self.worker_environment
        rules = {
            "worker_python must be a path": isinstance(self.worker_python, str),
            "max_workers must be a whole number": type(self.max_workers) is int and self.max_workers >= 0,
            "shared_workers must be null or a whole number": self.shared_workers is None
            or (type(self.shared_workers) is int and self.shared_workers >= 0),
            "wait_seconds must be from 0 to 1000000": type(self.wait_seconds) in (int, float)
            and 0 <= self.wait_seconds <= 1e6,
            "idle_seconds must be from 1 to 1000000": type(self.idle_seconds) in (int, float)
            and 1 <= self.idle_seconds <= 1e6,
            "max_worker_megabytes must be null or a whole number above 0": megabytes is None
            or (type(megabytes) is int and megabytes > 0),
            "worker_environment must be an object of strings": isinstance(variables, dict)
            and all(isinstance(value, str) for value in variables.values()),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(f"{rule}.")


def read_settings() -> Settings:
    """Read the settings. Each new worker reads them afresh, so that a change needs no restart."""
    try:
        with open(SETTINGS_FILE, "rb") as file:
            return Settings(**json.load(file))
    except (OSError, ValueError, TypeError) as error:
        raise PgKerasError(
            PREREQUISITE_STATE, f"could not read {SETTINGS_FILE}", str(error), 'Mend it, or run "pgkeras install".'
        ) from error
