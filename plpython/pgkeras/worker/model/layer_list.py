"""A network's layers with their shapes and sizes, which take Keras to work out unless numpy can run the network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pgkeras.spec.encoding import shape_text
from pgkeras.spec.messages.codec import JsonObject
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.network.values import Config
from pgkeras.worker import runtime
from pgkeras.worker.model.numpy_graph import NumpyGraph, for_rows

_SHOWN_ARGUMENTS = ("kernel_size", "pool_size", "num_heads", "rate", "activation")


def describe_layers(architecture: Architecture) -> list[JsonObject]:
    if graph := for_rows(architecture):
        return [*_from_numpy(graph)]
    runtime.require_keras()
    return [*from_keras(architecture)]


def _from_numpy(graph: NumpyGraph) -> Iterator[JsonObject]:
    for layer, shape, weights in graph.layers:
        config = layer["config"]
        is_frozen = bool(weights) and not config.get("trainable", True)
        yield _row(config["name"], layer["class_name"], [shape], weights, _arguments(config), is_frozen)


def from_keras(architecture: Architecture) -> Iterator[JsonObject]:
    import keras

    from pgkeras.worker import keras_private
    from pgkeras.worker.model import building

    for layer in building.build(architecture, seed=0).layers:
        # The last call is the one in this model: a nested model's first is its own graph.
        shapes = [output.shape[1:] for output in keras_private.last_outputs(layer)]
        details = [f"{len(layer.layers)} layers"] if isinstance(layer, keras.Model) else _arguments(layer.get_config())
        is_frozen = bool(layer.weights) and not layer.trainable_weights
        yield _row(layer.name, type(layer).__name__, shapes, layer.count_params(), details, is_frozen)


def _row(
    name: str, class_name: str, shapes: Sequence[Sequence[int]], weights: int, details: list[str], is_frozen: bool
) -> JsonObject:
    return {
        "name": name,
        "type": class_name,
        "shape": ", ".join(map(shape_text, shapes)),
        "weights": weights,
        "details": ", ".join(details + ["frozen"] * is_frozen) or None,
    }


def _arguments(config: Config) -> list[str]:
    stated = {key: config[key] for key in _SHOWN_ARGUMENTS if config.get(key) not in (None, "linear")}
    return [
        f"{key} {value['class_name'] if isinstance(value, dict) else shape_text(value)}"
        for key, value in stated.items()
    ]
