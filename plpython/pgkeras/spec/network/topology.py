"""What a normalised architecture's JSON tells without Keras: its ends, its family and its rough size."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pgkeras.networks import ensemble
from pgkeras.spec.network import allowed, graph, keras2, masks
from pgkeras.spec.network.architecture import (
    LAYER_LIST,
    Architecture,
    all_layers,
    inner_layers,
    input_layers,
    normalise,
)
from pgkeras.spec.network.values import Config, malformed, shown

Shape = tuple["int | None", ...]

# The first layers here pass on their input's final activation at prediction time. The others only keep its shape.
_TRANSPARENT = allowed.NOISE_LAYERS | {"Identity", "ActivityRegularization", "Masking"}
_SAME_SHAPE = _TRANSPARENT | allowed.ACTIVATION_LAYERS | allowed.NORMALISATION_LAYERS | {"PReLU", "Rescaling"}
_DENSE = _SAME_SHAPE | allowed.MERGING_LAYERS | {"InputLayer", "Dense", "Flatten", "Reshape", *allowed.MODELS}
_FOR_STEPS = allowed.RECURRENT_LAYERS | {"Embedding", "Masking", "TimeDistributed"}
_ACTIVATION_OF = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "Softmax": "softmax"}


class Output(NamedTuple):
    """The width of a model's output as far as the JSON tells, and the name of its last activation."""

    units: int | None
    activation: str


def with_ends(
    hidden: list[Any],
    input_shape: Sequence[int | None],
    units: int,
    activation: str,
    output_shape: Sequence[int] | None = None,
) -> Architecture:
    """Put a Sequential model round a list of hidden layers. With `output_shape`, it keeps their steps or pixels."""
    *layers, last = _chain([*hidden, {"class_name": "Dense", "config": {"units": units, "activation": activation}}])
    chain: list[Config] = [{"class_name": "InputLayer", "config": {"shape": list(input_shape)}}]
    rank = len(input_shape)  # This is the rank of one row as it reaches the next layer.
    shape: list[int] | None = [size or -1 for size in input_shape]  # The shape is known until a layer changes it.
    flatten = "GlobalAveragePooling1D" if None in input_shape else "Flatten"
    for position, layer in enumerate(layers):
        # A Reshape drops a mask, so the channel axis that a later layer needs is added before the mask is made.
        reader = _first_reader(layers[position:]) if layer["class_name"] == "Masking" else layer
        if (
            layer["class_name"] == "Dense"
            and rank > 1
            and not _feeds_spatial_layer(layers[position + 1 :], bool(output_shape))
        ):
            chain.append({"class_name": flatten})
            rank = 1
        elif reader and _rank_needed(reader) == rank + 1 and shape is not None:
            channels_first = reader["config"].get("data_format") == "channels_first"
            shape = [1, *shape] if channels_first else [*shape, 1]
            chain.append({"class_name": "Reshape", "config": {"target_shape": shape}})
            rank += 1
        chain.append(layer)
        rank = _rank_after(layer, rank)
        if layer["class_name"] == "Dense" and shape is not None:
            shape = [*shape[: rank - 1], layer["config"].get("units")]
        elif layer["class_name"] == "Reshape":
            shape = _as_list(layer["config"].get("target_shape"))
        elif layer["class_name"] == "Flatten":
            shape = [-1]
        elif layer["class_name"] not in _SAME_SHAPE:
            shape = None
    if output_shape:
        last["config"]["units"] = output_shape[-1] if rank == len(output_shape) else 1
    elif rank != 1:
        chain.append({"class_name": flatten})
    return masks.passed_on(normalise(_sequential([*chain, last])), LAYER_LIST)


def reads_steps(layers: list[Any]) -> bool:
    """Return whether a chain of layers takes its input as steps or pixels, before any layer has mixed it."""
    chain = [layer for layer in hidden_chain(layers) if layer["class_name"] != "Embedding"]
    reader = _first_reader(chain)
    if reader and reader["class_name"] == "Sequential":
        return reads_steps(inner_layers(reader))
    return reader is not None and (reader["class_name"] == "TimeDistributed" or _rank_needed(reader) is not None)


def has_step_layers(*layers: Config) -> bool:
    """Return whether any of these layers, or any inside them, is meant for a sequence."""
    names = {part["class_name"] for layer in layers for part in all_layers(layer)}
    return any(name in _FOR_STEPS or name.endswith(("1D", "Attention")) for name in names)


def gives_axes(chain: list[Config]) -> bool:
    """Return whether a chain of normalised layers or models ends with steps or pixels."""
    for layer in (each for outer in reversed(chain) for each in _upstream(outer, 0)):
        if layer is None:
            break
        name = layer["class_name"]
        if name in ("Flatten", "Dot", "Mean", "Sum", "Max", "GetItem") or name.startswith("Global"):
            return False
        if name in allowed.RECURRENT_LAYERS or name == "Reshape":
            return _rank_after(layer, 2) > 1
        if name == "RepeatVector" or _rank_needed(layer) or has_step_layers(layer):
            return True
    return False


def head_of(chain: Architecture) -> tuple[Config, int]:
    """Return the first of the Dense layers that end a Sequential model, and the rank of the rows that it gets."""
    entry, *layers = inner_layers(chain)
    tail = [*itertools.takewhile(lambda layer: layer["class_name"] in {"Dense", *_SAME_SHAPE}, reversed(layers))]
    head = next(layer for layer in reversed(tail) if layer["class_name"] == "Dense")
    return head, _rank_through(layers, len(entry["config"]["batch_shape"]) - 1)


def flattens_steps(architecture: Architecture) -> bool:
    """Return whether the output is made from a layer's results for each step, flattened."""
    names = [layer["class_name"] for layer in _upstream(architecture, 0) if layer]
    earlier = names[names.index("Flatten") :] if "Flatten" in names else []
    return any(name in allowed.RECURRENT_LAYERS or name == "TimeDistributed" for name in earlier)


def hidden_chain(hidden: list[Any]) -> list[Config]:
    """Return a list of hidden layers, which may be empty, as normalised layers."""
    return _chain([*hidden, {"class_name": "Flatten"}])[:-1]


def input_shapes(architecture: Architecture) -> list[Shape | None]:
    """Return the shape of one row of each input, or None where a Sequential model states no input."""
    return [tuple(layer["config"]["batch_shape"][1:]) for layer in input_layers(architecture)] or [None]


def with_input(architecture: Architecture, shape: Sequence[int | None]) -> Architecture:
    """Return a Sequential model with this input, in the place of any that it states."""
    if architecture["class_name"] != "Sequential":
        raise malformed("only a Sequential model can be given an input")
    layers = [layer for layer in architecture["config"]["layers"] if layer["class_name"] != "InputLayer"]
    first = {"class_name": "InputLayer", "config": {"shape": list(shape)}}
    return normalise({**architecture, "config": {**architecture["config"], "layers": [first, *layers]}})


def outputs(architecture: Architecture) -> list[Output]:
    """Describe each of the model's outputs, in order."""
    if sizes := ensemble.settings_of(architecture):
        return [Output(sizes.outputs, sizes.activation)]
    return [_describe(_upstream(architecture, position)) for position in range(_output_count(architecture))]


def is_dense(architecture: Architecture) -> bool:
    """Return whether the network is dense.

    It is if it is an ensemble without convolutions, or has only dense layers and cheap steps between them. This is the
    one meaning of "dense": it decides the threads, the use of XLA, and what may be served without Keras.
    """
    if sizes := ensemble.settings_of(architecture):
        return sizes.is_dense
    return all(layer["class_name"] in _DENSE or _is_operation(layer) for layer in all_layers(architecture))


def dense_weight_estimate(architecture: Architecture) -> int:
    """Estimate the weights of the Dense layers, taking them as one chain."""
    width = sum(math.prod(size or 1 for size in shape or ()) for shape in input_shapes(architecture))
    total = 0
    for layer in all_layers(architecture):
        if layer["class_name"] == "Dense" and (units := _count(layer["config"].get("units"))):
            total += (width + 1) * units
            width = units
    return total


def _sequential(layers: list[Any]) -> Config:
    # The version keeps a leftover Keras 2 argument in a hand-written list from changing what its other layers mean.
    return {"class_name": "Sequential", "config": {"layers": layers}, "keras_version": "3"}


def _chain(layers: list[Any]) -> list[Config]:
    """Return a list of layers, normalised and without an input."""
    model = normalise(_sequential(layers))
    return [layer for layer in model["config"]["layers"] if layer["class_name"] != "InputLayer"]


def _first_reader(layers: list[Config]) -> Config | None:
    """Return the first layer to which the shape of its input matters."""
    return next((layer for layer in layers if layer["class_name"] not in _SAME_SHAPE), None)


def _is_operation(layer: Config) -> bool:
    return layer["module"] in allowed.OPERATIONS


def _count(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rank_needed(layer: Config) -> int | None:
    """Return the rank of one row that a layer insists on, channel axis included."""
    class_name = layer["class_name"]
    if class_name in allowed.MODELS or class_name == "Pipeline":
        on_input = itertools.takewhile(lambda inner: inner["class_name"] != "Embedding", inner_layers(layer))
        return next(filter(None, map(_rank_needed, on_input)), None)
    if class_name == "Bidirectional" and inner_layers(layer):
        return _rank_needed(inner_layers(layer)[0])
    if spatial := re.search(r"([123])D", class_name):
        return int(spatial[1]) + (2 if class_name.startswith("ConvLSTM") else 1)
    if class_name in allowed.IMAGE_LAYERS:
        return 3
    return 2 if class_name in allowed.RECURRENT_LAYERS else None


def _feeds_spatial_layer(following: list[Config], has_spatial_output: bool) -> bool:
    """Return whether the axes are still needed later, so that a Dense layer is meant for each step or pixel."""
    for layer in following:
        if layer["class_name"] in ("Flatten", "Reshape", "RepeatVector"):
            return layer["class_name"] == "Flatten"
        if _rank_needed(layer) or layer["class_name"] == "TimeDistributed":
            return True
    return has_spatial_output


def _rank_after(layer: Config, rank: int) -> int:
    class_name, config = layer["class_name"], layer["config"]
    if class_name == "TimeDistributed":
        return 1 + _rank_through(inner_layers(layer), rank - 1)
    if class_name == "Bidirectional":
        return _rank_through(inner_layers(layer)[:1], rank)
    if class_name in ("Sequential", "Pipeline"):
        return _rank_through(inner_layers(layer), rank)
    if class_name == "Functional":
        return _rank_through([step for step in _upstream(layer, 0) if step][::-1], rank)
    if class_name in allowed.RECURRENT_LAYERS:
        return rank if config.get("return_sequences") else rank - 1
    if class_name == "Flatten" or (class_name.startswith("Global") and not config.get("keepdims")):
        return 1
    if class_name == "Reshape":
        return len(_as_list(config.get("target_shape")))
    if class_name == "EinsumDense":
        return max(rank, len(_as_list(config.get("output_shape"))))
    if class_name == "CategoryEncoding":
        return rank + (config.get("output_mode") == "one_hot")
    return rank + (class_name in ("Embedding", "RepeatVector"))


def _rank_through(layers: list[Config], rank: int) -> int:
    for layer in layers:
        rank = _rank_after(layer, rank)
    return rank


def _output_count(layer: Config) -> int:
    if layer["class_name"] == "Sequential":
        return _output_count(layer["config"]["layers"][-1])
    return len(graph.ends(layer["config"], "output_layers")) if layer["class_name"] == "Functional" else 1


def _upstream(layer: Config, position: int) -> Iterator[Config | None]:
    """Return the layers that lead to one output, last first, along each one's first input.

    The result is None where that is unknown.
    """
    config = layer["config"]
    if layer["class_name"] == "Sequential":
        for inner in reversed(config["layers"]):
            yield from _upstream(inner, position)
            position = 0
    elif layer["class_name"] == "Functional":
        by_name = {inner["name"]: inner for inner in config["layers"]}
        sources = graph.ends(config, "output_layers")
        if position >= len(sources):
            raise malformed(f"model {shown(config['name'])} has no output number {position}")
        source = sources[position]
        while (inner := by_name[source.layer])["inbound_nodes"]:
            taken = graph.call_sources(inner["inbound_nodes"][source.call])
            if inner["class_name"] == "Where" and len(taken) == 2:  # This only applies a mask to its second tensor.
                source = taken[1]
                continue
            yield from _upstream(inner, source.output)
            if len(taken) > 1 and inner["class_name"] in allowed.MODELS:
                yield None
            source = taken[0]
    elif layer["class_name"] != "InputLayer":
        yield layer


def _describe(upstream: Iterator[Config | None]) -> Output:
    """Describe an output. Its width and its activation may come from different layers."""
    widths: list[Any] = []
    activation = None
    for layer in upstream:
        if layer is None:
            break
        class_name, config = layer["class_name"], layer["config"]
        if _is_operation(layer):
            if class_name not in ("Softmax", "Sigmoid"):
                break
            activation = activation or class_name.lower()
        elif class_name in ("Flatten", "Reshape"):
            widths.append(_as_list(config.get("target_shape") or None)[-1])
        elif class_name == "TimeDistributed" and "layer" in config:
            inner = _describe(_upstream(config["layer"], 0))
            widths.append(inner.units)
            activation = activation or inner.activation
            break
        elif class_name not in _SAME_SHAPE:
            widths.append(config.get("units", config.get("filters")))
            activation = activation or _activation(layer)
            break
        elif class_name not in _TRANSPARENT:
            activation = activation or _activation(layer) or (None if class_name == "Activation" else "linear")
    return Output(_count(widths[0]) if widths else None, activation or "linear")


def _activation(layer: Config) -> str | None:
    """Return the name of the activation that a layer applies, or None if it is linear."""
    class_name, config = layer["class_name"], layer["config"]
    if class_name == "Pipeline" and "layers" in config:
        return config["name"] if config["name"] == keras2.HARD_SIGMOID else _activation(config["layers"][-1])
    default = "tanh" if class_name in allowed.RECURRENT_LAYERS else _ACTIVATION_OF.get(class_name)
    stated = config.get("activation", default)
    if isinstance(stated, dict):
        return _activation(stated)
    return None if stated == "linear" else stated
