"""The forward pass of a dense network in numpy, so that serving one never loads TensorFlow.

`topology.is_dense` says which networks are dense. Of those, this takes the ones whose layers form one chain.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgkeras import limits
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import allowed, graph, topology
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config
from pgkeras.worker.model.numpy_activations import FUNCTIONS, Step, capped_relu, elu, leaky_relu, softmax

Shape = tuple[int, ...]

_ZERO, _ONE = np.float32(0), np.float32(1)
_TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")


class _NeedsKerasError(Exception):
    """The network is not a dense chain, or has an argument that is left to Keras to honour or refuse."""


@dataclass(frozen=True)
class _Stage:
    """One layer: the shape of a row after it, its weights' shapes, and its step given those weights."""

    shape: Shape
    weight_shapes: list[Shape]
    bind: Callable[..., Step]


class NumpyChain:
    """Answers as Keras does at prediction time."""

    def __init__(self, input_shape: Shape, stages: list[_Stage]) -> None:
        self.input_shape = input_shape
        self.weight_count = sum(math.prod(shape) for stage in stages for shape in stage.weight_shapes)
        self._stages = stages
        self._steps: list[Step] | None = None

    @classmethod
    def of(cls, architecture: Architecture) -> NumpyChain | None:
        """None if the network needs Keras, which is also what explains a faulty or oversized one."""
        try:
            normalised = normalise(architecture)
            _require(topology.is_dense(normalised))
            first, *layers = _chain(normalised)
            _require(first["class_name"] == "InputLayer" and first["config"]["dtype"] == "float32")
            shape = input_shape = _sizes(first["config"]["batch_shape"][1:])
            stages = []
            for layer in layers:
                for stage in _stages(layer, shape):
                    stages.append(stage)
                    shape = stage.shape
        except _NeedsKerasError:
            return None
        network = cls(input_shape, stages)
        largest = max([network.weight_count, *(math.prod(stage.shape) for stage in stages)])
        return network if 4 * largest <= limits.MAX_WEIGHT_BYTES else None

    def takes(self, encoding: Encoding) -> bool:
        return len(encoding.input_shapes) == 1 and math.prod(self.input_shape) == encoding.width

    def load(self, flat: np.ndarray) -> None:
        """Takes the stored float32 weights, and keeps views of them."""
        if flat.size != self.weight_count:
            raise PgKerasError(
                DATA_EXCEPTION, f"the architecture has {self.weight_count} weights, but {flat.size} are stored"
            )
        steps, start = [], 0
        for stage in self._stages:
            weights = []
            for shape in stage.weight_shapes:
                end = start + math.prod(shape)
                weights.append(flat[start:end].reshape(shape))
                start = end
            with np.errstate(all="ignore"):
                steps.append(stage.bind(*weights))
        self._steps = steps

    @np.errstate(all="ignore")  # Overflow saturates, as it does in TensorFlow.
    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self._steps is None:
            raise RuntimeError("the weights are not loaded")
        x = np.asarray(x, np.float32).reshape(len(x), *self.input_shape)
        for step in self._steps:
            x = step(x)
        return x


def _require(condition: bool) -> None:
    if not condition:
        raise _NeedsKerasError


def _chain(model: Config) -> list[Config]:
    """The model's layers in the order in which they run, which is also the order of their weights."""
    config = model["config"]
    if model["class_name"] == "Sequential":
        return list(config["layers"])
    layers = [layer for layer, _ in graph.call_order(config["layers"])]
    _require(len(layers) == len(config["layers"]))
    last = graph.Source(layers[0]["name"], 0, 0)
    for layer in layers[1:]:
        calls = graph.replace_tensors(layer["inbound_nodes"], lambda source: source)
        _require(len(calls) == 1 and calls[0]["args"] == [last] and layer["module"] == "keras.layers")
        _require(not any(calls[0]["kwargs"].values()))  # Such as training=True.
        last = graph.Source(layer["name"], 0, 0)
    _require(graph.ends(config, "output_layers") == [last])
    return layers


def _sizes(values: Any) -> Shape:
    _require(isinstance(values, list) and bool(values) and all(type(size) is int and size > 0 for size in values))
    return tuple(values)


def _number(value: Any) -> np.float32:
    _require(type(value) in (int, float) and 0 <= value < 1e30)
    return np.float32(value)


def _arguments(layer: Config, **defaults: Any) -> list[Any]:
    """The values of the named arguments, provided that the layer has no other that could matter."""
    config = layer["config"]
    _require(all(key in (*defaults, "name", "trainable") or key.endswith(_TRAINING_ONLY) for key in config))
    return [config.get(key, default) for key, default in defaults.items()]


def _stages(layer: Config, shape: Shape) -> Iterator[_Stage]:
    class_name = layer["class_name"]
    if class_name == "Dense":
        units, use_bias, activation = _arguments(layer, units=None, use_bias=True, activation="linear")
        width = _sizes([units])
        kernel = shape[-1:] + width
        yield _Stage(shape[:-1] + width, [kernel, width] if use_bias else [kernel], _dense)
        yield from _activation_stages(activation, shape[:-1] + width)
    elif class_name == "BatchNormalization":
        yield _batch_normalisation(layer, shape)
    elif class_name in ("Flatten", "Reshape"):
        target = _reshaped(layer, shape)
        yield _Stage(target, [], lambda: lambda x: x.reshape(len(x), *target))
    elif class_name in allowed.ACTIVATION_LAYERS:
        yield from _activation_stages(layer, shape)
    else:
        _require(class_name in ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "Identity"))


def _dense(kernel: np.ndarray, bias: np.ndarray | None = None) -> Step:
    def step(x: np.ndarray) -> np.ndarray:
        y: np.ndarray = x @ kernel
        if bias is not None:
            y += bias
        return y

    return step


def _batch_normalisation(layer: Config, shape: Shape) -> _Stage:
    axis, epsilon, scale, center, renorm, *_ = _arguments(
        layer,
        axis=-1,
        epsilon=1e-3,
        scale=True,
        center=True,
        renorm=False,
        momentum=None,
        renorm_momentum=None,
        synchronized=None,
    )
    _require(axis in (-1, len(shape)) and not renorm)
    epsilon = _number(epsilon)

    def bind(*weights: np.ndarray) -> Step:
        *learnt, mean, variance = weights
        factor = (learnt[0] if scale else _ONE) / np.sqrt(variance + epsilon)
        shift = (learnt[-1] if center else _ZERO) - mean * factor
        return lambda x: x * factor + shift

    return _Stage(shape, [shape[-1:]] * (2 + bool(scale) + bool(center)), bind)


def _reshaped(layer: Config, shape: Shape) -> Shape:
    size = math.prod(shape)
    if layer["class_name"] == "Flatten":
        _require(_arguments(layer, data_format=None)[0] in (None, "channels_last"))
        return (size,)
    (target,) = _arguments(layer, target_shape=None)
    _require(isinstance(target, list) and target.count(-1) <= 1)
    known = math.prod(_sizes([1 if length == -1 else length for length in target]))
    resolved = tuple(size // known if length == -1 else length for length in target)
    _require(math.prod(resolved) == size)
    return resolved


def _activation_stages(activation: Config | str, shape: Shape) -> Iterator[_Stage]:
    if activation != "linear":
        step = _activation(activation, shape)
        yield _Stage(shape, [], lambda: step)


def _activation(activation: Config | str, shape: Shape) -> Step:
    if isinstance(activation, str):
        _require(activation in FUNCTIONS)
        return FUNCTIONS[activation]
    class_name = activation["class_name"]
    if class_name == "Activation":
        (inner,) = _arguments(activation, activation="")
        return _activation(inner, shape)
    if class_name == "Softmax":
        _require(_arguments(activation, axis=-1)[0] in (-1, len(shape)))
        return softmax
    if class_name == "ELU":
        return elu(_number(*_arguments(activation, alpha=1.0)))
    if class_name == "LeakyReLU":
        return leaky_relu(_number(*_arguments(activation, negative_slope=0.3)))
    _require(class_name == "ReLU")
    ceiling, slope, threshold = _arguments(activation, max_value=None, negative_slope=0, threshold=0)
    _require(slope == 0 and threshold == 0)
    return FUNCTIONS["relu"] if ceiling is None else capped_relu(_number(ceiling))
