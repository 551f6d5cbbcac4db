"""Keras's layers and operations in numpy, as they act at prediction time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from pgkeras.spec.network import allowed
from pgkeras.spec.network.graph import Source
from pgkeras.spec.network.values import Config
from pgkeras.worker.model.numpy_activations import FUNCTIONS, Step, capped_relu, elu, leaky_relu, softmax

Shape = tuple[int, ...]

_ZERO, _ONE = np.float32(0), np.float32(1)
_MOST_TILED = 64 * 1024
_NOT_COMPUTED = ("name", "trainable", "_initializer", "_regularizer", "_constraint")
_REGULARIZERS: dict[str, Config] = {"L1": {"l1": 0.01}, "L2": {"l2": 0.01}, "L1L2": {"l1": 0, "l2": 0}}


class NeedsKerasError(Exception):
    """The network has a layer or an argument that is left to Keras to honour or refuse."""


class Call(NamedTuple):
    layer: Config
    arguments: list[Any]

    @property
    def sources(self) -> list[Source]:
        """Return the call's input tensors. Its first argument is a tensor, or for a merging layer a list of them."""
        sources = self.arguments[0] if self.arguments and isinstance(self.arguments[0], list) else self.arguments[:1]
        require(bool(sources) and all(isinstance(source, Source) for source in sources))
        return sources

    @property
    def is_plain_layer(self) -> bool:
        return self.layer["module"] == "keras.layers" and self.arguments == self.sources


class Stage(NamedTuple):
    """One step of a layer. `shape` is that of a row after it, and `bind` makes its function from its weights."""

    shape: Shape
    weight_shapes: list[Shape]
    bind: Callable[..., Callable[[Any], np.ndarray]]


def stages_of(call: Call, shapes: list[Shape], output: int, row_by_row: bool) -> Iterator[Stage]:
    """Yield the steps that give one of the call's outputs from inputs whose rows have these shapes."""
    layer, shape = call.layer, shapes[0]
    require(output == 0 or layer["class_name"] == "Split")
    if layer["module"] != "keras.layers":
        require(isinstance(call.arguments[0], Source))
        yield _operation(layer, shape, call.arguments[1:], output)
    elif not call.is_plain_layer:
        require(len(call.arguments) == 1 and len(shapes) > 1)
        yield _merging(layer, shapes)
    elif layer["class_name"] in ("Dense", "EinsumDense"):
        stage = (_dense if layer["class_name"] == "Dense" else _einsum_dense)(layer, shape, row_by_row)
        yield stage
        yield from _activation_stages(layer["config"].get("activation", "linear"), stage.shape)
    elif layer["class_name"] in allowed.ACTIVATION_LAYERS:
        yield from _activation_stages(layer, shape)
    elif layer["class_name"] not in ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "Identity"):
        require(layer["class_name"] in _OTHER_LAYERS)
        yield _OTHER_LAYERS[layer["class_name"]](layer, shape)


def penalty_of(layer: Config, weights: list[np.ndarray]) -> float:
    """Return what a layer's L1 and L2 regularizers add to the loss. Any other regularizer is left to Keras."""
    config, names = layer["config"], ["kernel", "bias"]
    if layer["class_name"] == "BatchNormalization":
        names = [name for name, switch in (("gamma", "scale"), ("beta", "center")) if config.get(switch, True)]
    penalised = {f"{name}_regularizer": values for name, values in zip(names, weights, strict=False)}
    total = 0.0
    for key, regularizer in config.items():
        if key.endswith("_regularizer") and regularizer:
            defaults = _REGULARIZERS.get(regularizer["class_name"], {})
            require(key in penalised and bool(defaults) and config.get("trainable", True))
            factors = {**defaults, **regularizer["config"]}
            sizes = np.abs(penalised[key], dtype=np.float64)
            total += _number(factors.get("l1", 0)) * sizes.sum() + _number(factors.get("l2", 0)) * np.vdot(sizes, sizes)
    return total


def require(condition: bool) -> None:
    if not condition:
        raise NeedsKerasError


def sizes(values: Any) -> Shape:
    require(isinstance(values, list) and bool(values) and all(type(size) is int and size > 0 for size in values))
    return tuple(values)


def _number(value: Any, least: float = 0) -> np.float32:
    require(type(value) in (int, float) and least <= value < 1e30)
    return np.float32(value)


def _arguments(layer: Config, **defaults: Any) -> list[Any]:
    """Return the values of the named arguments. Any other that could change a prediction must be switched off."""
    config = layer["config"]
    require(all(key in defaults or key.endswith(_NOT_COMPUTED) or not value for key, value in config.items()))
    return [config.get(key, default) for key, default in defaults.items()]


def _weightless(shape: Shape, function: Callable[[Any], np.ndarray]) -> Stage:
    return Stage(shape, [], lambda: function)


def _dense(layer: Config, shape: Shape, row_by_row: bool) -> Stage:
    units, use_bias, _ = _arguments(layer, units=None, use_bias=True, activation=None)
    result = shape[:-1] + sizes([units])
    given, returned = (-1, shape[-1]), (-1, *result)

    def bind(kernel: np.ndarray, bias: np.ndarray | None = None) -> Step:
        def step(x: np.ndarray) -> np.ndarray:
            x = x.reshape(given)
            # BLAS rounds a row by its place in a matrix, so `row_by_row` makes each row a matrix of its own.
            y: np.ndarray = np.ascontiguousarray(x)[:, None] @ kernel if row_by_row else x.dot(kernel)
            if bias is not None:
                y += bias
            return y.reshape(returned)

        return step

    return Stage(result, [(shape[-1], units), (1, units)] if use_bias else [(shape[-1], units)], bind)


def _einsum_dense(layer: Config, shape: Shape, row_by_row: bool) -> Stage:
    """Run an EinsumDense of one of two equations.

    They are several scalings of one vector, or a matrix for each of several vectors.
    """
    equation, stated, bias_axes, _ = _arguments(layer, equation="", output_shape=None, bias_axes=None, activation=None)
    result = sizes(stated)
    require(len(result) == 2)
    if equation == "bd,kd->bkd":
        require(shape == result[1:] and not bias_axes)
        return Stage(result, [result], lambda kernel: lambda x: x[:, None] * kernel)
    require(equation in ("bkh,kho->bko", "bnp,npd->bnd") and shape[:-1] == result[:1])
    require(bias_axes in (None, equation[-2:]))

    def bind(kernel: np.ndarray, bias: np.ndarray | None = None) -> Step:
        def step(x: np.ndarray) -> np.ndarray:
            x = x.swapaxes(0, 1)
            y: np.ndarray = (x[:, :, None] @ kernel[:, None])[:, :, 0] if row_by_row else x @ kernel
            if bias is not None:
                y += bias
            return y.swapaxes(0, 1)

        return step

    kernel = (*shape, result[1])
    return Stage(result, [kernel, (result[0], 1, result[1])] if bias_axes else [kernel], bind)


def _embedding(layer: Config, shape: Shape) -> Stage:
    table = sizes(_arguments(layer, input_dim=None, output_dim=None))
    return Stage(shape + table[1:], [table], lambda vectors: lambda ids: vectors.take(ids.astype(np.intp), 0))


def _rescaling(layer: Config, shape: Shape) -> Stage:
    scale, offset = map(_number, _arguments(layer, scale=None, offset=None))
    require(offset == 0)
    return _weightless(shape, partial(np.multiply, scale))


def _repeat_vector(layer: Config, shape: Shape) -> Stage:
    (count,) = sizes(_arguments(layer, n=None))
    require(len(shape) == 1)
    return _weightless((count, *shape), lambda x: x[:, None].repeat(count, 1))


def _average_pooling(layer: Config, shape: Shape) -> Stage:
    require(len(shape) == 2 and _arguments(layer, data_format=None)[0] in (None, "channels_last"))
    steps = np.array(shape[0], np.float32)
    return _weightless(shape[1:], lambda x: np.add.reduce(x, 1) / steps)


def _merging(layer: Config, shapes: list[Shape]) -> Stage:
    first = shapes[0]
    if layer["class_name"] == "Concatenate":
        (axis,) = _arguments(layer, axis=-1)
        require(type(axis) is int and 0 < abs(axis) <= len(first))
        place = axis - 1 if axis > 0 else len(first) + axis
        require(len({(len(shape), shape[:place], shape[place + 1 :]) for shape in shapes}) == 1)
        joined = (*first[:place], sum(shape[place] for shape in shapes), *first[place + 1 :])
        return _weightless(joined, lambda parts: np.concatenate(parts, axis))
    if layer["class_name"] == "Add":
        require(not _arguments(layer) and len(set(shapes)) == 1)
        return _weightless(first, partial(reduce, np.add))
    require(layer["class_name"] == "Dot" and len(shapes) == 2 and len(shapes[1]) == 2)
    (axes,), second = _arguments(layer, axes=None), shapes[1]
    if axes == 1 and first == second[:1]:
        return _weightless(second[1:], lambda pair: (pair[0][:, None] @ pair[1])[:, 0])
    require(axes == 2 and first[1:] == second[1:])
    return _weightless((first[0], second[0]), lambda pair: pair[0] @ pair[1].swapaxes(1, 2))


def _operation(layer: Config, shape: Shape, constants: list[Any], output: int) -> Stage:
    class_name = layer["class_name"]
    require(len(constants) == (class_name in ("Add", "Subtract")))
    if class_name == "Clip":
        low, high = (_number(bound, -1e30) for bound in _arguments(layer, x_min=None, x_max=None))
        return _weightless(shape, partial(_clipped, np.array(low), np.array(high)))
    if class_name == "Split":
        cuts, axis = _arguments(layer, indices_or_sections=None, axis=0)
        edges = (0, *sizes(cuts), shape[0])
        require(axis == 1 and output < len(edges) - 1 and edges[output] < edges[output + 1] <= shape[0])
        start, end = edges[output : output + 2]
        return _weightless((end - start, *shape[1:]), lambda x: x[:, start:end])
    require(len(constants) == 1 and isinstance(constants[0], dict) and not _arguments(layer))
    values = constants[0]["config"].get("value")
    require(isinstance(values, list) and bool(values) and shape[-1] in (1, len(values)))
    vector = np.array([_number(value) for value in values]) * (_ONE if class_name == "Add" else -_ONE)
    result = (*shape[:-1], len(vector))
    if shape[-1] == 1 and math.prod(result) <= _MOST_TILED:  # Adding equal shapes is faster than broadcasting.
        tiled = np.broadcast_to(vector, (1, *result)).copy()
        return _weightless(result, lambda x: np.add(repeated := x.repeat(len(vector), -1), tiled, repeated))
    return _weightless(result, partial(np.add, vector[(None,) * len(shape)]))


def _clipped(low: np.ndarray, high: np.ndarray, x: np.ndarray) -> np.ndarray:
    result: np.ndarray = np.maximum(x, low)
    return np.minimum(result, high, out=result)


def _batch_normalisation(layer: Config, shape: Shape) -> Stage:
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
    require(axis in (-1, len(shape)) and not renorm)
    epsilon = _number(epsilon)

    def bind(*weights: np.ndarray) -> Step:
        *learnt, mean, variance = weights
        factor = (learnt[0] if scale else _ONE) / np.sqrt(variance + epsilon)
        shift = (learnt[-1] if center else _ZERO) - mean * factor
        return lambda x: x * factor + shift

    return Stage(shape, [shape[-1:]] * (2 + bool(scale) + bool(center)), bind)


def _reshaping(layer: Config, shape: Shape) -> Stage:
    target = _reshaped(layer, shape)
    return _weightless(target, methodcaller("reshape", -1, *target))


def _reshaped(layer: Config, shape: Shape) -> Shape:
    size = math.prod(shape)
    if layer["class_name"] == "Flatten":
        require(_arguments(layer, data_format=None)[0] in (None, "channels_last"))
        return (size,)
    (target,) = _arguments(layer, target_shape=None)
    require(isinstance(target, list) and target.count(-1) <= 1)
    known = math.prod(sizes([1 if length == -1 else length for length in target]))
    resolved = tuple(size // known if length == -1 else length for length in target)
    require(math.prod(resolved) == size)
    return resolved


def _activation_stages(activation: Config | str, shape: Shape) -> Iterator[Stage]:
    if activation != "linear":
        yield _weightless(shape, _activation(activation, shape))


def _activation(activation: Config | str, shape: Shape) -> Step:
    if isinstance(activation, str):
        require(activation in FUNCTIONS)
        return FUNCTIONS[activation]
    class_name = activation["class_name"]
    if class_name == "Activation":
        (inner,) = _arguments(activation, activation="")
        return _activation(inner, shape)
    if class_name == "Softmax":
        require(_arguments(activation, axis=-1)[0] in (-1, len(shape)))
        return softmax
    if class_name == "ELU":
        return elu(_number(*_arguments(activation, alpha=1.0)))
    if class_name == "LeakyReLU":
        return leaky_relu(_number(*_arguments(activation, negative_slope=0.3)))
    require(class_name == "ReLU")
    ceiling, slope, threshold = _arguments(activation, max_value=None, negative_slope=0, threshold=0)
    require(slope == 0 and threshold == 0)
    return FUNCTIONS["relu"] if ceiling is None else capped_relu(_number(ceiling))


_OTHER_LAYERS: dict[str, Callable[[Config, Shape], Stage]] = {
    "BatchNormalization": _batch_normalisation,
    "Embedding": _embedding,
    "Flatten": _reshaping,
    "GlobalAveragePooling1D": _average_pooling,
    "RepeatVector": _repeat_vector,
    "Rescaling": _rescaling,
    "Reshape": _reshaping,
}
