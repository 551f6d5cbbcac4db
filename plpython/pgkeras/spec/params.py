"""MADlib's compile_params and fit_params strings, read as a Recipe. Values are literals, never evaluated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError, did_you_mean
from pgkeras.spec.calls import Call, parse_call, parse_literal
from pgkeras.spec.network import graph
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

_COMPILE_KEYS = ("optimizer", "loss", "metrics", "loss_weights", "weighted_metrics", "sample_weight_mode")
_FIT_KEYS = (
    *("batch_size", "epochs", "verbose", "shuffle"),
    *("initial_epoch", "steps_per_epoch", "class_weight", "callbacks"),
)
_IGNORED_CALLBACK = "TensorBoard"
"""MADlib takes only this callback. It changes no result, so a script that has it can run."""
_MAX_COUNT = 2**31 - 1


def read_recipe(
    compile_params: str | None,
    fit_params: str | None,
    function_table: str | None = None,
    network: Architecture | None = None,
    classes: int | None = None,
) -> Recipe:
    """Read a recipe. Without `network` and `classes`, weights by output or by class are checked only for their form."""
    compiling = pairs(compile_params, "compile_params", _COMPILE_KEYS)
    fitting = pairs(fit_params, "fit_params", _FIT_KEYS)
    for key in ("optimizer", "loss"):
        if key not in compiling:
            hint = "For example: loss='categorical_crossentropy', optimizer='adam', metrics=['accuracy']"
            raise PgKerasError(errors.INVALID_PARAMETER, f'compile_params lacks "{key}"', hint=hint)
    _refuse_unsupported(compiling, fitting)
    metrics = _metrics(compiling, "metrics")
    if len(metrics) > 1:
        raise invalid("metrics", "a list of at most one name, since the output tables hold one metric")
    _metrics(compiling, "weighted_metrics")
    repeats = (whole_number(fitting, "epochs", 1) or 1) - (whole_number(fitting, "initial_epoch", 0) or 0)
    if repeats < 1:
        raise invalid("initial_epoch", "below epochs")
    shuffle = parse_literal(fitting.get("shuffle", "True"), "shuffle")
    if shuffle not in (True, False):
        raise invalid("shuffle", "True or False")
    return Recipe(
        parse_call(compiling["optimizer"], "optimizer"),
        parse_call(compiling["loss"], "loss"),
        metrics,
        _loss_weights(_value(compiling, "loss_weights"), network),
        _class_weights(_value(fitting, "class_weight"), classes),
        whole_number(fitting, "batch_size", 1) or Recipe.batch_size,
        bool(shuffle),
        repeats,
        whole_number(fitting, "steps_per_epoch", 1),
        function_table,
    )


def warning_about(fit_params: str | None) -> str | None:
    """Return the warning that a fit must give about the parameters that it ignores."""
    if _IGNORED_CALLBACK not in _callback_names(pairs(fit_params, "fit_params", _FIT_KEYS)):
        return None
    return (
        f"the {_IGNORED_CALLBACK} callback is ignored, because it would write files as the server's user; "
        "madlib_history shows the loss and the metric of each iteration"
    )


def canonical(text: str | None, what: str) -> frozenset[tuple[str, str]]:
    """Return a form that is equal for strings that differ only in the order of their keys, in spacing or in quotes."""
    given = pairs(text, what, (*_COMPILE_KEYS, *_FIT_KEYS))
    return frozenset((key, "".join(value.split()).replace('"', "'")) for key, value in given.items())


def pairs(text: str | None, what: str, keys: Sequence[str]) -> dict[str, str]:
    """Return the values in `key=value, ...`, without any quotes round them."""
    found: dict[str, str] = {}
    for item in split_list(text or "", what):
        key, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise PgKerasError(errors.INVALID_PARAMETER, f'{what} should have key=value, and has "{item[:80]}"')
        if key not in keys:
            message = f'{what} has the unknown key "{key[:80]}"'
            raise PgKerasError(
                errors.INVALID_PARAMETER, message, f"It takes: {', '.join(keys)}.", did_you_mean(key, keys)
            )
        if key in found:
            raise PgKerasError(errors.INVALID_PARAMETER, f'{what} has "{key}" twice')
        found[key] = value[1:-1] if value[0] == value[-1] and value[0] in "'\"" else value
    return found


def split_list(text: str, what: str) -> list[str]:
    """Return the items between those commas that lie outside quotes and brackets."""
    if len(text) > limits.MAX_PARAMETER_CHARACTERS:
        message = f"{what} is longer than the limit of {limits.MAX_PARAMETER_CHARACTERS} characters"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    items, start, depth, quote = [], 0, 0, ""
    for position, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"":
            quote = character
        elif character == "," and depth == 0:
            items.append(text[start:position])
            start = position + 1
        else:
            depth += (character in "([{") - (character in ")]}")
    if quote or depth:
        raise PgKerasError(errors.INVALID_PARAMETER, f"{what} has an unmatched {'quote' if quote else 'bracket'}")
    return [item.strip() for item in [*items, text[start:]] if item.strip()]


def whole_number(given: dict[str, str], key: str, least: int) -> int | None:
    value = _value(given, key)
    if value is None or (type(value) is int and least <= value <= _MAX_COUNT):
        return value
    raise invalid(key, f"a whole number of at least {least}")


def invalid(name: str, expected: str) -> PgKerasError:
    return PgKerasError(errors.INVALID_PARAMETER, f"{name} must be {expected}")


def _value(given: dict[str, str], key: str) -> Any:
    return parse_literal(given.get(key, "None"), key)


def _callback_names(fitting: dict[str, str]) -> list[str]:
    """Return the names of the callbacks, whose arguments are never read."""
    listed = fitting.get("callbacks", "").strip("[] \n")
    return [] if listed == "None" else [item.partition("(")[0].strip() for item in split_list(listed, "callbacks")]


def _refuse_unsupported(compiling: dict[str, str], fitting: dict[str, str]) -> None:
    for callback in _callback_names(fitting):
        if callback != _IGNORED_CALLBACK:
            raise PgKerasError(
                errors.FEATURE_NOT_SUPPORTED,
                f'the callback "{callback[:80]}" is not supported',
                "A callback would write files or run code as the server's user.",
                "Leave callbacks out. madlib_history shows the loss and the metric of each iteration.",
            )
    if compiling.get("sample_weight_mode", "None") != "None":
        message = f'sample_weight_mode "{compiling["sample_weight_mode"][:80]}" is not supported'
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, "Packed tables hold no sample weights.")


def _metrics(given: dict[str, str], key: str) -> list[Call]:
    expected = "a list of quoted names, such as ['accuracy']"
    try:
        names = _value(given, key) or []
    except PgKerasError:
        raise invalid(key, expected) from None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise invalid(key, expected)
    return [parse_call(name, "metric") for name in names]


def _loss_weights(given: Any, network: Architecture | None) -> list[float] | None:
    if isinstance(given, dict) and network is not None:
        config = network["config"]
        if network["class_name"] == "Sequential":
            outputs = [config["layers"][-1]["config"]["name"]]
        else:
            outputs = [source.layer for source in graph.ends(config, "output_layers")]
        if given.keys() - set(outputs):
            raise invalid("the keys of loss_weights", f"names of output layers: {', '.join(outputs)}")
        given = [given.get(name, 1) for name in outputs]
    weights = list(given.values()) if isinstance(given, dict) else given
    return None if given is None else _weights(weights, "loss_weights")


def _class_weights(given: Any, classes: int | None) -> list[float] | None:
    if given is None:
        return None
    count = classes or limits.MAX_CLASSES
    if not isinstance(given, dict) or not all(type(key) is int and 0 <= key < count for key in given):
        raise invalid("class_weight", f"a dict from class numbers, 0 to {count - 1}, to weights")
    return _weights([given.get(number, 1) for number in range(count)], "class_weight")


def _weights(values: Any, key: str) -> list[float]:
    if not isinstance(values, (list, tuple)) or not all(type(each) in (int, float) and each >= 0 for each in values):
        raise invalid(key, "made of numbers of 0 or more")
    return [float(each) for each in values]
