"""A search space in MADlib's spelling: model ids, and a grid each for compile_params and fit_params."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NamedTuple, Optional

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import parse_literal
from pgkeras.spec.params import invalid

Pick = Callable[[str, Optional[int]], float]
"""This function gets a dimension's name and its number of values, and returns an index.

Without a number, it returns a fraction of the range.
"""
Grid = dict[str, list[Any]]

_OPTIMIZERS = "optimizer_params_list"
_DISTRIBUTIONS = ("linear", "log", "log_near_one")
_WHOLE_NUMBERS = ("batch_size", "epochs", "initial_epoch", "steps_per_epoch")
_SPELLINGS = {name.lower(): name for name in ("SGD", "RMSprop", "AdamW")}


class Configuration(NamedTuple):
    model_id: int
    compile_params: str
    fit_params: str


class Space:
    def __init__(self, model_ids: Sequence[int], compile_grid: str | None, fit_grid: str | None) -> None:
        self.compile_grid = compile_grid
        self.fit_grid = fit_grid
        self.model_ids = list(model_ids)
        self._compile = _grid(parse_literal(compile_grid or "None", "compile_params_grid"), "compile_params_grid")
        self._fit = _grid(parse_literal(fit_grid or "{}", "fit_params_grid"), "fit_params_grid")
        self._optimizers = [_grid(each, f"each item of {_OPTIMIZERS}") for each in self._compile.get(_OPTIMIZERS, [])]
        for optimizer in self._optimizers:
            if not optimizer or optimizer.keys() & self._compile.keys() or "optimizer" in self._compile:
                raise invalid(_OPTIMIZERS, "a list of dicts that are not empty and alone describe the optimizer")

    def combinations(self) -> list[Configuration]:
        """List the combinations for each optimizer dict in turn.

        Later keys vary faster, and the model id varies fastest.
        """
        for grid in (self._compile, self._fit, *self._optimizers):
            for key, values in grid.items():
                if _is_range(values):
                    message = f'a grid search cannot draw "{key}" from a distribution'
                    raise PgKerasError(errors.INVALID_PARAMETER, message, hint="List the values, or search at random.")
        others = _size({**self._compile, _OPTIMIZERS: self.model_ids}) * _size(self._fit)
        self.check_count(others * (sum(map(_size, self._optimizers)) or 1))
        grids = [{**self._compile, _OPTIMIZERS: list(_product(each))} for each in self._optimizers]
        return [
            Configuration(model_id, _text(compiling), _text(fitting))
            for grid in grids or [self._compile]
            for compiling in _product(grid)
            for fitting in _product(self._fit)
            for model_id in self.model_ids
        ]

    def check_count(self, configurations: int) -> None:
        longest = sum(
            max(len(repr(each)) for each in values) for values in (*self._compile.values(), *self._fit.values())
        )
        check_size(configurations, configurations * longest)

    def draw(self, generator: random.Random) -> Configuration:
        return self.configuration(lambda _, count: generator.randrange(count) if count else generator.random())

    def configuration(self, pick: Pick) -> Configuration:
        def choose(grid: Grid, prefix: str) -> dict[str, Any]:
            return {key: _choose(key, values, f"{prefix}.{key}", pick) for key, values in grid.items()}

        model_id = _choose("model_id", self.model_ids, "model_id", pick)
        compiling = choose(self._compile, "compile")
        if self._optimizers:
            chosen = compiling[_OPTIMIZERS]
            compiling[_OPTIMIZERS] = choose(chosen, f"optimizer{self._optimizers.index(chosen)}")
        return Configuration(model_id, _text(compiling), _text(choose(self._fit, "fit")))


def check_size(configurations: int, characters: int) -> None:
    """Refuse too large a search before its configurations are made, since the backend holds them all."""
    if configurations > limits.MAX_CONFIGURATIONS:
        message = f"the search has {configurations} configurations, and the limit is {limits.MAX_CONFIGURATIONS}"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    if characters > limits.MAX_SEARCH_CHARACTERS:
        message = f"the search's parameter strings pass the limit of {limits.MAX_SEARCH_CHARACTERS} characters in all"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)


def _grid(document: Any, what: str) -> Grid:
    if not isinstance(document, dict) or not all(isinstance(key, str) for key in document):
        raise invalid(what, "a dict of lists, such as {'batch_size': [32, 64]}")
    for key, values in document.items():
        if not isinstance(values, list) or not values:
            raise invalid(f'the values of "{key}" in {what}', "a list that is not empty")
        if _is_range(values):
            _check_range(key, values)
    return document


def _is_range(values: list[Any]) -> bool:
    return len(values) > 1 and isinstance(values[-1], str) and all(type(end) in (int, float) for end in values[:-1])


def _check_range(key: str, values: list[Any]) -> None:
    subject = f'the distribution of "{key}"'
    if len(values) != 3 or values[0] >= values[1] or values[2] not in _DISTRIBUTIONS:
        raise invalid(subject, f"[low, high, kind], with low below high and a kind among: {', '.join(_DISTRIBUTIONS)}")
    if values[2] == "log" and values[0] <= 0:
        raise invalid(subject, "above 0 to be log-uniform")
    if values[2] == "log_near_one" and values[1] >= 1:
        raise invalid(subject, "below 1 for log_near_one")


def _choose(key: str, values: list[Any], name: str, pick: Pick) -> Any:
    if not _is_range(values):
        return values[int(pick(name, len(values)))]
    (low, high, kind), fraction = values, pick(name, None)
    if kind == "linear":
        value = low + fraction * (high - low)
    elif kind == "log":
        value = low * (high / low) ** fraction
    else:
        value = 1 - (1 - low) * ((1 - high) / (1 - low)) ** fraction
    return round(value) if key in _WHOLE_NUMBERS else value


def _size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def _product(grid: Grid) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values)) for values in itertools.product(*grid.values()))


def _text(chosen: dict[str, Any]) -> str:
    """Return the parameter string, in MADlib's layout."""
    items = [
        f"{key}={[value] if key == 'metrics' and isinstance(value, str) else value!r}"
        for key, value in chosen.items()
        if key != _OPTIMIZERS
    ]
    if _OPTIMIZERS in chosen:
        arguments = dict(chosen[_OPTIMIZERS])
        name = str(arguments.pop("optimizer", "RMSprop"))
        listed = ",".join(f"{key}={value}" for key, value in arguments.items())
        items.insert(0, f"optimizer='{_SPELLINGS.get(name.lower(), name.capitalize())}({listed})'")
    return ",".join(items)
