"""The encoding and the recipe of an imported network: from the arguments, or from the manifest of an export."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pgkeras import errors, limits
from pgkeras.columns.array.spec import Array
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.number.spec import Number
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.spec import Feature, Target, TypeName
from pgkeras.columns.vector.spec import Vector
from pgkeras.db import catalog, models
from pgkeras.errors import PgKerasError
from pgkeras.spec import serialiser
from pgkeras.spec.calls import Call
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture, input_layers
from pgkeras.spec.recipe import Recipe

_DEFAULT_TARGET = "target"
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]{1,3})?")


@dataclass
class Stated:
    """What the caller's arguments say about the imported file."""

    labels: list[str] | None
    features: list[str] | None
    shape: list[int] | None
    target: str | None

    def __post_init__(self) -> None:
        for name, kind in (("labels", str), ("features", str), ("shape", int)):
            items = getattr(self, name)
            if items is not None and not (items and all(isinstance(item, kind) for item in items)):
                raise _invalid(f"{name} must be a flat list that is not empty and has no NULL")
        if self.shape and min(self.shape) < 1:
            raise _invalid("each size in shape must be at least 1")


def from_arguments(network: Architecture, output_shapes: Sequence[Any], stated: Stated) -> tuple[Encoding, Recipe]:
    """Make the encoding and the recipe of a foreign file, whose network gets the columns' values unscaled."""
    features, joined = _features(network, stated)
    for shape in output_shapes:
        if len(shape) != 1 or shape[0] is None:
            message = f"the network has an output of shape {shape_text(shape)}, and only flat outputs are supported"
            raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, hint="End it with a Flatten layer.")
    name, widths = stated.target or _DEFAULT_TARGET, [shape[0] for shape in output_shapes]
    output = topology.outputs(network)[0]._replace(units=widths[0])
    if len(widths) == 1:
        targets = [_target(name, widths[0], output.activation, stated.labels)]
    elif stated.labels:
        raise _invalid(f"labels are for a network with one output, and this has {len(widths)}")
    else:
        targets = [Vector(f"{name}_{number}", width) for number, width in enumerate(widths, 1)]
    kind = target_kind_of(targets[0])
    loss = kind.default_loss(targets[0], output)
    targets[0] = kind.linked_to(targets[0], output, Call("binary_crossentropy"))  # Sigmoids stay independent.
    encoding = Encoding(features, targets, joined)
    _check_texts(encoding)
    return encoding, Recipe(Call("adam"), loss)


def from_manifest(manifest: Any, stated: Stated) -> tuple[Encoding, Recipe]:
    if stated.labels or stated.features or stated.shape:
        raise _invalid("the file comes from madlib_export, so it has its own labels, features and shape")
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if type(version) is int and version > models.FORMAT_VERSION:
        raise PgKerasError(
            errors.FEATURE_NOT_SUPPORTED,
            f"the file has format version {version}, and this pgkeras reads up to {models.FORMAT_VERSION}",
            hint="Install the release of pgkeras that wrote it, or a later one.",
        )
    try:
        if type(version) is not int:
            raise _invalid("It has no format_version.")
        encoding, recipe = (
            serialiser.load(Encoding, manifest.get("encoding")),
            serialiser.load(Recipe, manifest.get("recipe")),
        )
        for call in recipe.optimizer, recipe.loss, *recipe.metrics:
            Call.from_json(call.to_json())
        if recipe.batch_size < 1:
            raise _invalid("Its batch_size is below 1.")
        encoding.targets[0].name = stated.target or encoding.targets[0].name
        _check_texts(encoding)
    except PgKerasError as error:
        message = "the file's pgkeras.json is damaged"
        raise PgKerasError(errors.DATA_EXCEPTION, message, error.detail or error.message) from None
    recipe.function_table = None  # A file must not choose code to run.
    return encoding, recipe


def check_outputs(encoding: Encoding, shapes: Sequence[Any]) -> None:
    if len(shapes) != len(encoding.targets):
        raise _invalid(f"the network has {len(shapes)} outputs, but there are {len(encoding.targets)} targets")
    for target, shape in zip(encoding.targets, shapes):
        if not target.suits(shape):
            what = f"there are {target.width} labels" if target.IS_CLASS else f"should be [{target.width}]"
            raise _invalid(f"the network's output has the shape {shape_text(shape)}, but {what}")


def _features(network: Architecture, stated: Stated) -> tuple[list[Feature], bool]:
    """Return a feature for each input, or else a number feature for each value of the only input."""
    ports = [layer["config"] for layer in input_layers(network)]
    names = stated.features or [port["name"] for port in ports]
    shapes = [port["batch_shape"][1:] for port in ports]
    if stated.shape:
        if len(names) > 1 or len(ports) > 1:
            raise _invalid("shape is for a network with one input, fed from one array column")
        return [Array(names[0], stated.shape)], False
    if any(None in shape for shape in shapes):
        raise _invalid("the network has an input of no fixed size", "Pass the arrays' shape: shape := ARRAY[28, 28].")
    if len(names) == len(ports):
        return [Number(name) if shape in ([], [1]) else Array(name, shape) for name, shape in zip(names, shapes)], False
    if len(ports) == 1 and len(names) == math.prod(shapes[0]):
        return [Number(name) for name in names], True
    raise _invalid(
        f"features has {len(names)} names, but the network takes {' and '.join(map(shape_text, shapes))}",
        "Name an array column for each input, or a number column for each value of the only input.",
    )


def _target(name: str, width: int, activation: str, labels: list[str] | None) -> Target:
    if labels:
        if len(labels) < 2:
            raise _invalid(
                "a classifier needs at least 2 labels, and 1 was given",
                "Separate them with spaces for pgkeras import (--labels a b c), or pass ARRAY['a', 'b', 'c'] in SQL. "
                "For regression, leave labels out.",
            )
        return Classes(name, [*labels])
    if activation == ("sigmoid" if width == 1 else "softmax") and width <= limits.MAX_CLASSES:
        return Classes(name, [str(number) for number in range(max(2, width))], TypeName(name="int4"), "int4")
    return Quantity(name) if width == 1 else Vector(name, width)


def _check_texts(encoding: Encoding) -> None:
    names = [part.name for part in [*encoding.features, *encoding.targets]]
    is_autoencoder = len(names) == 2 and encoding.features[0].row_shape == encoding.targets[0].row_shape != [1]
    _check_list("features and targets", [*{*names}] if is_autoencoder else names)
    for feature in encoding.features:
        _check_list("categories", feature.texts)
    for target in encoding.targets:
        if target.IS_CLASS:
            labels = [label for label in target.texts if label is not None]  # MADlib pads its classes with NULLs.
            _check_list("labels", labels, limits.MAX_CLASSES)
            numeric = target.label_type.base in catalog.NUMBER_TYPES
            if numeric and not all(map(_NUMBER.fullmatch, labels)):
                raise _invalid("the labels are of a number type, but not all are numbers")


def _check_list(what: str, texts: Sequence[str | None], limit: float = math.inf) -> None:
    if len(texts) > limit:
        raise PgKerasError(errors.LIMIT_EXCEEDED, f"{len(texts)} {what} are above the limit of {limit}")
    if any(len(text or "") > limits.MAX_LABEL_CHARACTERS for text in texts):
        message = f"one of the {what} is longer than the limit of {limits.MAX_LABEL_CHARACTERS} characters"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    if len(set(texts)) < len(texts):
        raise _invalid(f"two of the {what} are the same")
    if any(_NOT_TEXT.search(text or "") for text in texts):
        raise _invalid(f"one of the {what} holds a character that SQL text cannot")


def _invalid(message: str, hint: str | None = None) -> PgKerasError:
    return PgKerasError(errors.INVALID_PARAMETER, message, hint=hint)
