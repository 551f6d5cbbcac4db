"""The settings that trials vary: the argument `search`, and drawing from it."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Union

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt

Settings = dict[str, float]

SIZES = ("members", "units")
"""Only the default network has these."""
_WHOLE = (*SIZES, "batch_size")
_MOST = {"members": 256, "units": 4096, "learning_rate": 10, "weight_decay": 100, "batch_size": 1_000_000}
_RATES_FOR_NETWORK = 4
"""Trials that differ only in learning rate share a compiled network, and compiling can take as long as training."""
_HINT = """For example: '{"units": [32, 64], "learning_rate": {"min": 0.001, "max": 0.1}}'."""


class Range(NamedTuple):
    """A range of values, which is sampled log-uniformly."""

    low: float
    high: float


Space = Mapping[str, Union[Range, list[float]]]


def parse_space(text: str) -> Space:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or not document:
        raise PgKerasError(INVALID_PARAMETER, "search must be a JSON object from settings to their values", hint=_HINT)
    for name in document.keys() - _MOST.keys():
        message = f'search names "{excerpt(name)}", which is not a setting'
        raise PgKerasError(INVALID_PARAMETER, message, f"They are: {', '.join(_MOST)}.", did_you_mean(name, _MOST))
    return {name: _values(name, document[name]) for name in _MOST if name in document}


def draw(space: Space, first: Settings, count: int, seed: int) -> list[Settings]:
    """Return up to `count` distinct settings, starting with `first`, by Latin hypercube sampling."""
    generator = random.Random(seed)
    others = {name: values for name, values in space.items() if name != "learning_rate"}
    rates, drawn = space.get("learning_rate"), [first]
    at_once = _RATES_FOR_NETWORK if others and count > 2 * _RATES_FOR_NETWORK else 1 if others else count - 1
    for _ in range(count):
        networks = math.ceil((count - len(drawn)) / at_once)
        columns = {name: _spread(name, values, networks, generator) for name, values in others.items()}
        for number in range(networks):
            network = {**first, **{name: column[number] for name, column in columns.items()}}
            for rate in _spread("learning_rate", rates, at_once, generator) if rates else [None]:
                settings = network if rate is None else {**network, "learning_rate": rate}
                if settings not in drawn and len(drawn) < count:
                    drawn.append(settings)
    return drawn


def _spread(name: str, values: Range | Sequence[float], count: int, generator: random.Random) -> list[float]:
    """Draw one value from each of `count` equal strata, in a random order."""
    shares = [(part + generator.random()) / count for part in range(count)]
    generator.shuffle(shares)
    if not isinstance(values, Range):
        return [values[int(share * len(values))] for share in shares]
    numbers = [values.low * (values.high / values.low) ** share for share in shares]
    rounded = [round(number) if name in _WHOLE else float(f"{number:.2g}") for number in numbers]
    return [min(max(number, values.low), values.high) for number in rounded]


def _values(name: str, given: Any) -> Range | list[float]:
    is_range = isinstance(given, dict) and given.keys() == {"min", "max"}
    numbers = [given["min"], given["max"]] if is_range else given if isinstance(given, list) else [given]
    may_be_zero = name == "weight_decay" and not is_range
    kinds = (int,) if name in _WHOLE else (int, float)
    if not numbers or not all(
        type(each) in kinds and (0 < each <= _MOST[name] or (may_be_zero and each == 0)) for each in numbers
    ):
        kind = "whole numbers" if name in _WHOLE else "numbers"
        message = f'search must give "{name}" a list or a range of {kind} above 0 and at most {_MOST[name]}'
        raise PgKerasError(INVALID_PARAMETER, message, hint=_HINT)
    if is_range and numbers[0] > numbers[1]:
        raise PgKerasError(INVALID_PARAMETER, f'in search, the min of "{name}" is above its max')
    return Range(*numbers) if is_range else numbers
