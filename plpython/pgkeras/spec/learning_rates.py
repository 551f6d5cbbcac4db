"""An optimizer's learning rate, which is a number or a schedule such as `CosineDecay(0.001, 5000)`.

The workers run Keras's schedules. `ReduceLROnPlateau` reads each epoch's loss, so the driver works it out.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean
from pgkeras.spec.calls import RATE, Call, schedule_name
from pgkeras.spec.signatures import POSITIONAL

_PLATEAU = "ReduceLROnPlateau"
_RATES = ("initial_learning_rate", "end_learning_rate", "warmup_target", "values", "min_lr")
_REQUIRED = ("initial_learning_rate", "decay_steps", "first_decay_steps", "decay_rate", "boundaries", "values")


@dataclass(frozen=True)
class Plateau:
    """A schedule that follows Keras's callback ReduceLROnPlateau, and has its defaults."""

    initial_learning_rate: float
    factor: float = 0.1
    patience: int = 10
    min_delta: float = 1e-4
    cooldown: int = 0
    min_lr: float = 0

    def rate_after(self, losses: Iterable[float]) -> float:
        """Return the rate of the epoch that follows epochs with these losses."""
        rate, best, waited, cooling = self.initial_learning_rate, math.inf, 0, 0
        for loss in losses:
            cooling = max(0, cooling - 1)
            if loss < best - self.min_delta:
                best, waited = loss, 0
            elif not cooling:
                waited += 1
                if waited >= self.patience and rate > self.min_lr:
                    rate, waited, cooling = max(rate * self.factor, self.min_lr), 0, self.cooldown
        return rate


def schedule_of(optimizer: Call) -> Call | None:
    """Return the optimizer's schedule, checked and in Keras's spelling, or None if it has none."""
    given = optimizer.arguments.get(RATE)
    if not isinstance(given, Call):
        return None
    name = schedule_name(given.name)
    known = POSITIONAL["schedule"][name].split()
    arguments = {key: value for key, value in given.arguments.items() if value is not None and key != "name"}
    detail = f"It takes: {', '.join(known)}."
    for key in sorted(arguments.keys() - known):
        message = f'schedule "{name}" has no argument "{key}"'
        raise PgKerasError(INVALID_PARAMETER, message, detail, did_you_mean(key, known))
    for key in known:
        if key in _REQUIRED and key not in arguments:
            raise PgKerasError(INVALID_PARAMETER, f'schedule "{name}" needs the argument "{key}"', detail)
    if optimizer.arguments.get("decay"):
        raise PgKerasError(INVALID_PARAMETER, f'optimizer "{optimizer.name}" is given both a schedule and "decay"')
    return Call(name, {key: _checked(name, key, arguments) for key in arguments})


def plateau_of(optimizer: Call) -> Plateau | None:
    schedule = schedule_of(optimizer)
    return Plateau(**schedule.arguments) if schedule and schedule.name == _PLATEAU else None


def has_run_out(optimizer: Call, steps: int) -> bool:
    """Return whether the optimizer's schedule stays at a rate of 0 after so many steps."""
    schedule = schedule_of(optimizer) or Call("")
    given = schedule.arguments
    if schedule.name == "CosineDecay":
        return not given.get("alpha") and steps >= given["decay_steps"] + given.get("warmup_steps", 0)
    ends_at_zero = given.get("end_learning_rate") == 0 and not given.get("cycle")
    return ends_at_zero and steps >= given["decay_steps"]


def peak_rate(optimizer: Call) -> Any:
    """Return the rate that the optimizer was given, or the highest that its schedule names."""
    schedule = schedule_of(optimizer)
    if schedule is None:
        return optimizer.arguments.get("lr", optimizer.arguments.get(RATE))
    named = [value for key, value in schedule.arguments.items() if key in _RATES]
    return max(max(value) if isinstance(value, list) else value for value in named)


def with_peak_rate(optimizer: Call, rate: float) -> Call:
    """Return the optimizer with another rate. A schedule keeps its shape."""
    schedule, peak = schedule_of(optimizer), peak_rate(optimizer)
    if schedule is None or not peak:
        return with_rate(optimizer, rate)

    def scaled(value: Any) -> Any:
        return [*map(scaled, value)] if isinstance(value, list) else value / peak * rate

    arguments = {key: scaled(value) if key in _RATES else value for key, value in schedule.arguments.items()}
    return with_rate(optimizer, Call(schedule.name, arguments))


def with_rate(optimizer: Call, rate: float | Call) -> Call:
    others = {key: value for key, value in optimizer.arguments.items() if key != "lr"}
    return Call(optimizer.name, {**others, RATE: rate})


def _checked(schedule: str, key: str, arguments: dict[str, Any]) -> Any:
    """Check an argument of a schedule. Keras checks none, and computes in integers if it is given a whole rate."""
    value = arguments[key]
    numbers = value if isinstance(value, list) and key in ("boundaries", "values") else [value]
    are_numbers = all(type(number) in (int, float) and number >= 0 for number in numbers)
    if key in ("staircase", "cycle"):
        valid, expected = value in (False, True), "True or False"
    elif key == "boundaries":
        valid, expected = are_numbers and value == sorted(numbers) != [], "a list of steps in rising order"
    elif key == "values":
        boundaries = arguments["boundaries"]
        valid = are_numbers and (not isinstance(boundaries, list) or len(numbers) == len(boundaries) + 1 > 1)
        expected = "a list of rates, one longer than boundaries"
    elif key in ("patience", "cooldown"):
        valid, expected = are_numbers and type(value) is int, "a whole number"
    elif key == "factor":
        valid, expected = are_numbers and 0 < value < 1, "above 0 and below 1"
    elif key in ("decay_steps", "first_decay_steps", "t_mul"):
        valid, expected = are_numbers and value > 0, "a number above 0"
    elif key == "warmup_steps" and value and "warmup_target" not in arguments:
        valid, expected = False, "0 where there is no warmup_target"
    else:
        valid, expected = are_numbers, "a number of 0 or more"
    if not valid:
        message = f'argument "{key}" of schedule "{schedule}" must be {expected}, not {value!r:.80}'
        raise PgKerasError(INVALID_PARAMETER, message)
    if key not in _RATES:
        return value
    return [*map(float, numbers)] if key == "values" else float(value)
