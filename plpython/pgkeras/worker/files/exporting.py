"""A stored model as a .keras file that takes raw column values and needs only Keras."""

from __future__ import annotations

import json
import re
from collections.abc import Container, Sequence
from typing import Any

import keras

from pgkeras.columns.spec import Feature
from pgkeras.protocol import Payload
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import JsonObject
from pgkeras.spec.network import masks
from pgkeras.spec.network.architecture import Architecture
from pgkeras.worker import keras_private
from pgkeras.worker.files import archive, compatibility, portable
from pgkeras.worker.files.explicit_masks import with_explicit_masks
from pgkeras.worker.model.network import Network

_RESERVED_PREFIX = "pgkeras_"


def export_file(weights: Payload, architecture: Architecture, manifest: JsonObject) -> bytes:
    """Write the file.

    `manifest` has the encoding, and goes into the file with what a user of plain Keras needs to know.
    """
    encoding = serialiser.load(Encoding, manifest["encoding"])
    renamed = {**architecture, "config": {**architecture["config"], "name": archive.NETWORK_LAYER}}
    network = Network(renamed, encoding, seed=0)
    if len(weights) != network.weights.size:
        raise serialiser.wrong_weight_size(network.weights.size, len(weights))
    network.weights.write(0, weights)
    names = _input_names(encoding.features)
    trained = network.model
    if masks.has_masked_sequences(architecture) or masks.version_of(architecture) == 2:
        trained = with_explicit_masks(trained, architecture)
    compatibility.avoid_operation_names(trained)
    model = _whole_model(trained, encoding, names)
    config = json.loads(keras_private.config_json(model))
    compatibility.for_older_keras(config)
    target = encoding.targets[0]
    guide = {
        "inputs": [portable.input_guide(encoding, *each) for each in zip(encoding.features, names, strict=True)],
        "labels": target.texts or None,
    }
    return archive.write_archive(
        {
            archive.METADATA: json.dumps({"keras_version": keras.__version__}).encode(),
            archive.CONFIG: json.dumps(config).encode(),
            archive.WEIGHTS: keras_private.save_weights(model),
            archive.MANIFEST: json.dumps({**guide, **manifest}, ensure_ascii=False, indent=1).encode(),
        }
    )


def _whole_model(network: keras.Model, encoding: Encoding, names: Sequence[str]) -> keras.Model:
    """Join the encoding, the network and the answer.

    Each is a nested model, so no node's name can clash with a column's.
    """
    inputs = {name: portable.raw_input(feature, name) for feature, name in zip(encoding.features, names, strict=True)}
    preprocessing = portable.preprocessing(encoding, network.inputs, archive.ENCODING_LAYER)
    # Keras runs a layer such as RandomFlip in any call that does not say training=False.
    augments = any(type(each).__name__.startswith("Random") for each in keras_private.nested_layers(network))
    mode = {"training": False} if augments else {}
    outputs = keras.tree.flatten(network(preprocessing(_one_or_list([*inputs.values()])), **mode))
    answers = []
    for number, (target, output) in enumerate(zip(encoding.targets, outputs, strict=True)):
        suffix = f"_{number}" if number else ""
        raw = keras.layers.Identity(name=f"{_RESERVED_PREFIX}raw{suffix}")(output)
        answers.append(portable.answer(target, raw.shape[1:], f"{_RESERVED_PREFIX}answer{suffix}")(raw))
    return keras.Model(inputs, _one_or_list(answers), name=f"{_RESERVED_PREFIX}model")


def _one_or_list(tensors: list[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tensors


def _input_names(features: Sequence[Feature]) -> list[str]:
    """Return each column's name if TensorFlow allows it, and otherwise the nearest name that is free."""
    kept = {feature.name for feature in features if feature.name == _legal(feature.name)}
    names: list[str] = []
    for feature in features:
        names.append(feature.name if feature.name in kept else _unused(_legal(feature.name), {*kept, *names}))
    return names


def _legal(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return stem if stem[:1].isalnum() and not stem.startswith(_RESERVED_PREFIX) else f"x{stem}"


def _unused(stem: str, taken: Container[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name
