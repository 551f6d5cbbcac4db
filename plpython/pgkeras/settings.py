"""The administrator's settings: a file beside the installed package, out of every database role's reach."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from pgkeras.errors import PREREQUISITE_STATE, PgKerasError

SETTINGS_FILE = Path(__file__).parent.parent / "pgkeras.json"


@dataclass(frozen=True)
class Settings:
    worker_python: str
    max_workers: int = 64
    idle_seconds: float = 60
    max_worker_megabytes: int | None = None
    worker_environment: dict[str, str] = field(default_factory=dict)


def read_settings() -> Settings:
    """Read afresh for each new worker, so that a change needs no restart."""
    try:
        return Settings(**json.loads(SETTINGS_FILE.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise PgKerasError(
            PREREQUISITE_STATE, f"could not read {SETTINGS_FILE}", str(error), 'Mend it, or run "pgkeras install".'
        ) from error
