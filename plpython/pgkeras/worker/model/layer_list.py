"""A network's layers with the shapes and sizes that only Keras can work out."""

from __future__ import annotations

import keras

from pgkeras.spec.encoding import shape_text
from pgkeras.spec.messages.codec import JsonObject
from pgkeras.spec.network.architecture import Architecture
from pgkeras.worker import keras_private
from pgkeras.worker.model import building

_SHOWN_ARGUMENTS = ("kernel_size", "pool_size", "num_heads", "rate", "activation")


def describe_layers(architecture: Architecture) -> list[JsonObject]:
    return [_describe(layer) for layer in building.build(architecture, seed=0).layers]


def _describe(layer: keras.Layer) -> JsonObject:
    # The last call is the one in this model: a nested model's first is its own graph.
    outputs = keras_private.last_outputs(layer)
    return {
        "name": layer.name,
        "type": type(layer).__name__,
        "shape": ", ".join(shape_text(output.shape[1:]) for output in outputs),
        "weights": layer.count_params(),
        "details": ", ".join(_details(layer)) or None,
    }


def _details(layer: keras.Layer) -> list[str]:
    frozen = ["frozen"] if layer.weights and not layer.trainable_weights else []
    if isinstance(layer, keras.Model):
        return [f"{len(layer.layers)} layers", *frozen]
    config = layer.get_config()
    stated = {key: config[key] for key in _SHOWN_ARGUMENTS if config.get(key) not in (None, "linear")}
    return [
        *(
            f"{key} {value['class_name'] if isinstance(value, dict) else shape_text(value)}"
            for key, value in stated.items()
        ),
        *frozen,
    ]
