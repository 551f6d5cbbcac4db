"""The leaves of an architecture: plain values, shapes, dtypes, initializers, regularizers and constraints."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from typing import Any

from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt
from pgkeras.spec.network import allowed

Config = dict[str, Any]

_KERAS_MODULE = re.compile(r"(keras|tf_keras|tensorflow(\.python)?\.keras)(\.\w+)*", re.ASCII)
_ARGUMENT_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
_OPTION_TEXT = re.compile(r"[A-Za-z0-9_.,> -]{0,100}")
_MAX_RANK = 8


def shown(value: Any) -> str:
    """Return a value as short, printable JSON, for a message."""
    return excerpt(json.dumps(value, ensure_ascii=False, default=repr))


def malformed(detail: str, hint: str | None = None) -> PgKerasError:
    return PgKerasError(INVALID_PARAMETER, f"invalid architecture: {detail}", hint=hint)


def refused(what: str, detail: str | None = None, hint: str | None = None) -> PgKerasError:
    return PgKerasError(FEATURE_NOT_SUPPORTED, f"{what} is not allowed in an architecture", detail, hint)


def unknown(noun: str, name: str, choices: Iterable[str]) -> PgKerasError:
    return refused(f"{noun} {shown(name)}", f"It is not a supported Keras {noun}.", did_you_mean(name, sorted(choices)))


def serialised(module: str, class_name: str, config: Any) -> Config:
    """Return an object as Keras 3 writes it."""
    return {"module": module, "class_name": class_name, "config": config, "registered_name": None}


def class_name_of(spec: Any, noun: str, hint: str | None = None) -> str:
    class_name = spec.get("class_name") if isinstance(spec, dict) else None
    if not isinstance(class_name, str):
        raise malformed(f'expected {noun} with a "class_name", found {shown(spec)}', hint)
    return class_name


def config_of(spec: Config) -> Config:
    """Return a copy of the arguments of an object whose class is allowed, once it is known to be Keras's own."""
    class_name, module, registered_name = spec["class_name"], spec.get("module"), spec.get("registered_name")
    if module is not None and not (isinstance(module, str) and _KERAS_MODULE.fullmatch(module)):
        raise refused(f"module {shown(module)}", f"{class_name} must be Keras's own.")
    if registered_name not in (None, class_name):
        raise refused(f"registered_name {shown(registered_name)}", f"{class_name} must be Keras's own.")
    config = spec.get("config", {})
    if not isinstance(config, dict):
        raise malformed(f'the "config" of {class_name} must be an object, found {shown(config)}')
    check_argument_names(config, class_name)
    return dict(config)


def check_argument_names(arguments: Config, owner: str) -> None:
    for key in arguments:
        if not (isinstance(key, str) and _ARGUMENT_NAME.fullmatch(key)) or key == "class_name":
            raise malformed(f"{owner} has no argument {shown(key)}")


def untupled(value: Any) -> Any:
    """Return a tuple as a list, in either way that Keras marks one. Anything else is returned as it is."""
    if isinstance(value, dict) and value.get("class_name") == "__tuple__":
        return value.get("items", value.get("config"))
    return list(value) if isinstance(value, tuple) else value


def plain(value: Any, key: str, owner: str) -> Any:
    """Check an argument that builds no object: a number, a flag, one of Keras's option words, or lists of those."""
    value = untupled(value)
    if isinstance(value, dict) and value.get("class_name") in ("__numpy__", "__tensor__"):
        array = value.get("config")
        return plain(array.get("value") if isinstance(array, dict) else array, key, owner)
    if isinstance(value, list):
        return [plain(item, key, owner) for item in value]
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, str) and key in allowed.TEXT_ARGUMENTS and _OPTION_TEXT.fullmatch(value):
        return value
    known = [*sorted(allowed.TEXT_ARGUMENTS), "activation", "kernel_initializer", "kernel_regularizer"]
    hint = did_you_mean(key, known) if isinstance(value, str) and key not in known else None
    raise malformed(f'argument "{key}" of {owner} cannot be {shown(value)}', hint)


def dimensions(value: Any, owner: str) -> list[int | None]:
    value = untupled(value)
    if (
        isinstance(value, list)
        and len(value) <= _MAX_RANK
        and all(size is None or (type(size) is int and 0 < size < 2**31) for size in value)
    ):
        return list(value)
    raise malformed(f"the input shape of {owner} must be up to {_MAX_RANK} positive integers, found {shown(value)}")


def tensor_dtype(value: Any, owner: str) -> str:
    name = _dtype_name(value)
    if name not in allowed.TENSOR_DTYPES:
        raise refused(f"dtype {shown(name)} of {owner}", "Networks are fed numbers.")
    return name


def check_dtype_policy(value: Any, owner: str) -> None:
    name = _dtype_name(value)
    if name not in allowed.DTYPE_POLICIES:
        raise refused(f"dtype {shown(name)} of {owner}", "Weights are stored as float32.")


def _dtype_name(value: Any) -> str:
    if isinstance(value, dict):
        class_name = class_name_of(value, "a dtype policy")
        if class_name not in ("DTypePolicy", "FloatDTypePolicy", "Policy"):
            raise refused(f"dtype policy {shown(class_name)}", "Weights are stored as float32.")
        value = config_of(value).get("name")
    if value is not None and not isinstance(value, str):
        raise malformed(f"expected a dtype, found {shown(value)}")
    return value or "float32"


def activation_name(value: Any) -> str:
    """Return Keras 3's name for an activation function."""
    if isinstance(value, dict):
        module = None if value.get("module") == "builtins" else value.get("module")
        function = value.get("config")
        registered_name = None if value.get("registered_name") == function else value.get("registered_name")
        config_of({"class_name": "function", "module": module, "registered_name": registered_name})
        value = function
    elif value is None:
        return "linear"
    if not isinstance(value, str):
        raise malformed(f"expected an activation, found {shown(value)}")
    name = allowed.ACTIVATION_ALIASES.get(value.lower(), value.lower())
    if name not in allowed.ACTIVATIONS:
        raise unknown("activation", value, allowed.ACTIVATIONS)
    return name


def weight_option(value: Any, noun: str) -> Config | None:
    """Read an initializer, regularizer or constraint, from its name in any spelling or from its config."""
    if value is None:
        return None
    spec = {"class_name": value} if isinstance(value, str) else value
    given = class_name_of(spec, f"a Keras {noun}")
    choices = allowed.WEIGHT_OPTIONS[noun]
    spellings = {**allowed.WEIGHT_OPTION_ALIASES, **{choice.lower(): choice for choice in choices}}
    class_name = spellings.get(given.replace("_", "").lower().removesuffix("v2"))
    if class_name not in choices:
        raise unknown(noun, given, choices)
    config = config_of(spec)
    config.pop("dtype", None)  # TensorFlow 1 wrote this argument.
    arguments = {key: plain(item, key, class_name) for key, item in config.items() if item is not None}
    return serialised(f"keras.{noun}s", class_name, arguments)
