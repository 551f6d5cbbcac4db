"""Finding what a call names in one of Keras's public namespaces, and checking its arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean
from pgkeras.spec.calls import ALIASES, Call, plain_name
from pgkeras.worker.complaints import complaint

# These names are base classes, wrappers of other objects and helper functions, which a call may not use.
_NOT_CHOICES = {
    *("Optimizer", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap", "Loss", "Metric", "MeanMetricWrapper"),
    *("Mean", "Sum", "get", "serialize", "deserialize"),
}
_ALONG_A_ROW = (None, -1, 1, [-1], [1])


def resolve(name: str, namespace: ModuleType, what: str, also: Iterable[str] = ()) -> Any:
    """Return the class or function of exactly that name, or else ignoring case and underscores."""
    choices = _choices(namespace)
    full_name = ALIASES.get(name.lower(), name)
    for wanted in (name, full_name):
        if wanted in choices:
            return choices[wanted]
    for choice, found in choices.items():
        if plain_name(choice) == plain_name(full_name):
            return found
    aliases = [alias for alias, target in ALIASES.items() if target in choices]
    hint = did_you_mean(name, [*choices, *aliases, *also])
    raise PgKerasError(INVALID_PARAMETER, f'unknown {what} "{name}"', hint=hint)


def parameters(target: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(target.__init__ if inspect.isclass(target) else target).parameters


def keywords(target: Any) -> set[str]:
    return set(parameters(target)) - {"self", "kwargs", "y_true", "y_pred"}


def check_keywords(call: Call, what: str, allowed: set[str]) -> None:
    for key in call.arguments:
        if key not in allowed:
            raise PgKerasError(
                INVALID_PARAMETER,
                f'{what} "{call.name}" has no argument "{key}"',
                f"It takes: {', '.join(sorted(allowed))}." if allowed else "It takes none.",
                did_you_mean(key, sorted(allowed)),
            )
    if call.arguments.get("axis") not in _ALONG_A_ROW:  # Another axis would mix the rows of a batch.
        raise wrong_value(call, what, "axis", "-1")
    Call.from_json(call.to_json())  # This refuses nested objects in a call that was not parsed.


def wrong_value(call: Call, what: str, key: str, expected: str) -> PgKerasError:
    given = call.arguments.get(key, call.arguments.get("lr"))
    return PgKerasError(
        INVALID_PARAMETER, f'argument "{key}" of {what} "{call.name}" must be {expected}, not {given!r:.80}'
    )


def create(target: type, arguments: dict[str, Any], call: Call, what: str) -> Any:
    try:
        return target(**arguments)
    except Exception as error:  # Keras checks few arguments, so a wrong one can raise anything.
        raise PgKerasError(INVALID_PARAMETER, f'invalid {what} "{call.name}"', complaint(error)) from None


@functools.cache
def _choices(namespace: ModuleType) -> dict[str, Any]:
    members = inspect.getmembers(namespace, lambda member: inspect.isclass(member) or inspect.isfunction(member))
    return {name: member for name, member in members if name not in _NOT_CHOICES and not name.startswith("_")}
