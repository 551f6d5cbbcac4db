"""What checkpoints add to a long fit of the default network."""

from __future__ import annotations

import math
import statistics
import sys
import time
from typing import NamedTuple

from bench.database import Database
from bench.experiments import Ratio, Result

USUAL_SECONDS = 240
_DEFAULT_INTERVAL = 60
_MOST_RATIO = 1.05
_ARGUMENTS = "'mixed_tenth', %s, 'label', exclude := '{id}', epochs := %s, validation_split := 0.1, replace := true"


class _Timing(NamedTuple):
    seconds: float
    epoch_seconds: list[float]

    @property
    def per_training_second(self) -> float:
        """Divide by the fit's own epochs, which cancels most of a change in the machine's speed between two fits."""
        return self.seconds / sum(self.epoch_seconds)


def run(database: Database, seconds: int) -> None:
    """Fit for about `seconds` each way. A shorter fit has as many checkpoints, so they are a larger share of it."""
    database.require("mixed_tenth")
    interval = _DEFAULT_INTERVAL * min(1, seconds / USUAL_SECONDS)
    epochs = math.ceil(seconds / statistics.median(_timed(database, "warm_up", 5).epoch_seconds))
    plain, saving = _timed(database, "plain", epochs), _timed(database, "saving", epochs, interval)
    if not database.value("SELECT plain.model_weights = saving.model_weights FROM plain, saving"):
        sys.exit("The fit with checkpoints has other weights.")

    print(f"\n{epochs} epochs on 100,000 rows, with a checkpoint every {interval:g} s:")
    print("\n| Work | Measured | Target | Met | From |\n|---|---|---|---|---|")
    for title, measure in ("Whole call", "seconds"), ("Whole call for each second of epochs", "per_training_second"):
        ratio = Ratio(f"{title}: with checkpoints / madlib_fit", "saving", "plain", _MOST_RATIO, at_most=True)
        print(Result(ratio, getattr(saving, measure), getattr(plain, measure)).table_row())


def _timed(database: Database, model: str, epochs: int, interval: float | None = None) -> _Timing:
    with database.another() as new:
        started = time.monotonic()
        if interval is None:
            new.run(f"SELECT madlib_fit({_ARGUMENTS})", model, epochs)
        elif new.is_greenplum:  # It has no procedures, so the client takes the steps, as `pgkeras fit` does.
            step = f"SELECT _pgkeras_train(_pgkeras_fit_arguments({_ARGUMENTS}), %s, %s)"
            while "result" not in new.value(step, model, epochs, interval, interval):
                pass
        else:
            new.run(f"CALL madlib_train({_ARGUMENTS}, checkpoint_seconds := %s)", model, epochs, interval)
        seconds = time.monotonic() - started
    history = database.rows("SELECT DISTINCT epoch, seconds FROM madlib_history(%s)", model)
    return _Timing(seconds, [each for _, each in history])
