"""Building a Keras model from an architecture, and the order in which its weights are stored."""

from __future__ import annotations

import copy
import json
import math
import random
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError
from pgkeras.networks import ensemble
from pgkeras.protocol import Payload
from pgkeras.spec import serialiser
from pgkeras.spec.network import graph, keras2, masks
from pgkeras.spec.network.architecture import MASKS_AS_IN, PADDED_INPUTS, Architecture, input_layers, normalise
from pgkeras.spec.network.values import Config, malformed
from pgkeras.worker import keras_private
from pgkeras.worker.complaints import complaint
from pgkeras.worker.model import masking, padding
from pgkeras.worker.model.variables import FlatVariables

_LARGE_VARIABLE_BYTES = 32 * 1024**2
_BUILT_FROM_PARTS = (keras.layers.MultiHeadAttention, keras.layers.GroupQueryAttention)

_weight_orders: weakref.WeakKeyDictionary[keras.Model, str] = weakref.WeakKeyDictionary()


def build(architecture: Architecture, seed: int) -> keras.Model:
    """Return a model whose initial weights, dropout masks and names depend only on the arguments."""
    architecture = normalise(architecture)
    if not input_layers(architecture):
        raise malformed("the model states no input shape", "Start a Sequential model with keras.Input(shape).")
    # Keras walks a graph recursively, one frame for each layer on a path.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 2 * limits.MAX_LAYERS))
    with _seeded(seed), _allocated_on_exit() as variables, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = _Builder(variables, architecture).create(architecture)
    for layer in keras_private.nested_layers(model):
        if isinstance(layer, _BUILT_FROM_PARTS) and not layer.trainable:
            for part in keras_private.nested_layers(layer):  # The parts were made after the layer was frozen.
                part.trainable = False
    if PADDED_INPUTS in architecture:
        with _blaming("the network with its padding masked"):
            model = padding.with_padding_masked(model, architecture[PADDED_INPUTS])
    if "weight_order" in architecture:
        _weight_orders[model] = architecture["weight_order"]
    return model


def to_json(model: keras.Model, architecture: Architecture) -> str:
    """Return Keras's JSON for a model that was built from this architecture, with what Keras itself does not record."""
    document = json.loads(model.to_json())
    if MASKS_AS_IN in architecture:
        document[MASKS_AS_IN] = architecture[MASKS_AS_IN]
    sizes = ensemble.settings_of(architecture)
    return json.dumps(sizes.recorded_in(document) if sizes else document)


def stored_variables(model: keras.Model) -> list[keras.Variable]:
    """Return the variables in the order of `get_weights()` in the Keras that wrote the model's architecture."""
    order = _weight_orders.get(model)
    if order is None:
        return list(model.weights)
    return [variable for layer in model.layers for variable in _keras2_weights(layer, order)]


def in_keras3_order(architecture: Architecture, weights: Payload) -> bytes:
    model = build(architecture, seed=0)
    stored = FlatVariables(stored_variables(model))
    if len(weights) != stored.size:
        raise serialiser.wrong_weight_size(stored.size, len(weights))
    stored.write(0, weights)
    return b"".join(variable.numpy().tobytes() for variable in model.weights)


def _keras2_weights(layer: keras.Layer, order: str) -> list[keras.Variable]:
    """Return a layer's weights in Keras 2's order, trainable first.

    Before tf.keras, a nested model counted as one layer.
    """
    if isinstance(layer, keras.Model) and order == keras2.TF_KERAS_ORDER:
        return [variable for inner in layer.layers for variable in _keras2_weights(inner, order)]
    return sorted(layer.weights, key=lambda variable: not variable.trainable)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    # Initializers and dropout layers draw their own seeds from `random` when they are created.
    # keras.utils.set_random_seed would also reset generators and kernels that earlier models still use.
    state = random.getstate()
    random.seed(seed % 2**64)
    try:
        yield
    finally:
        random.setstate(state)


@contextmanager
def _allocated_on_exit() -> Iterator[list[keras.Variable]]:
    """Yield the growing list of the variables created inside, which have only a shape until the block succeeds."""
    pending: list[keras.Variable] = []
    keras_private.collect_unallocated(pending)
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield pending
    finally:
        # Otherwise the next scope to end would allocate the very variables that were refused.
        keras_private.collect_unallocated([])
    for variable in pending:
        with _blaming(f'the initial weights of "{variable.path}"'):
            if _bytes(variable.shape) > _LARGE_VARIABLE_BYTES:
                _initialise_in_place(variable)
            else:
                keras_private.allocate(variable)


def _initialise_in_place(variable: keras.Variable) -> None:
    """Initialise a large variable without the copies that eager steps or the graph optimizer would hold."""
    keras_private.wrap_initializer(variable, tf.function(autograph=False))
    before = tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer", False)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        keras_private.allocate(variable)
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": before})


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except (PgKerasError, MemoryError):
        raise
    except Exception as error:  # Keras checks few arguments, so a wrong one can raise anything.
        raise PgKerasError(INVALID_PARAMETER, f"Keras cannot build {subject}", complaint(error)) from None


def _bytes(shape: Sequence[int]) -> int:
    return 4 * math.prod(shape)


def _subject(spec: Config) -> str:
    return f'layer "{spec["config"]["name"]}" ({spec["class_name"]})'


class _Builder:
    """A builder that creates and connects layers one at a time, so that an error can name the layer at fault.

    A model's "trainable" is not read: normalising has passed it down to the layers.
    """

    def __init__(self, variables: list[keras.Variable], architecture: Architecture) -> None:
        self._mask_version = masks.version_of(architecture)
        self._has_masks = masks.has_masked_sequences(architecture)
        self._variables = variables
        self._counted = 0
        self._weight_bytes = 0

    def create(self, spec: Config) -> Any:
        with _blaming(_subject(spec)):
            if spec["class_name"] == "Sequential":
                return self._sequential(spec["config"])
            if spec["class_name"] == "Functional":
                return self._functional(spec["config"])
            layer = keras.saving.deserialize_keras_object(copy.deepcopy(spec), safe_mode=True)
        for part in keras_private.nested_layers(layer) if isinstance(layer, keras.Layer) else ():
            if self._mask_version:
                masking.pass_mask_on(part, self._mask_version)
            # cuDNN fails on a mask unless each row has some steps and is padded only at its end.
            if hasattr(part, "use_cudnn") and (self._has_masks or not part.use_cudnn):
                masking.avoid_cudnn(part)
        return layer

    def _sequential(self, config: Config) -> keras.Sequential:
        specs = config["layers"]
        layers = [self.create(spec) for spec in specs]
        if specs[0]["class_name"] == "InputLayer":
            tensor = layers[0].output
            for spec, layer in zip(specs[1:], layers[1:], strict=True):
                tensor = self._call(spec, layer, [tensor], {})
        return keras.Sequential(layers, name=config["name"])

    def _functional(self, config: Config) -> keras.Model:
        layers = {spec["name"]: self.create(spec) for spec in config["layers"]}
        results: dict[tuple[str, int], list[Any]] = {}

        def tensor(source: graph.Source) -> Any:
            produced = results[source.layer, source.call]
            if source.output >= len(produced):
                raise malformed(f'layer "{source.layer}" has no output number {source.output}')
            return produced[source.output]

        for spec, number in graph.call_order(config["layers"]):
            layer = layers[spec["name"]]
            if spec["class_name"] == "InputLayer":
                result = layer.output
            else:
                call = _revived(graph.replace_tensors(spec["inbound_nodes"][number], tensor))
                result = self._call(spec, layer, call["args"], call["kwargs"])
            results[spec["name"], number] = keras.tree.flatten(result)

        def ends(key: str) -> Any:
            tensors = [tensor(source) for source in graph.ends(config, key)]
            return tensors[0] if len(tensors) == 1 else tensors

        return keras.Model(ends("input_layers"), ends("output_layers"), name=config["name"])

    def _call(self, spec: Config, layer: Any, args: list[Any], kwargs: Config) -> Any:
        shapes = [item.shape[1:] for item in keras.tree.flatten(args) if isinstance(item, keras.KerasTensor)]
        with _blaming(f"{_subject(spec)} on rows of shape {' and '.join(map(str, shapes[:4]))}"):
            result = layer(*args, **kwargs)
        self._check_weights(spec)
        for output in keras.tree.flatten(result):
            _check_output(spec, output.shape[1:])
        return result

    def _check_weights(self, spec: Config) -> None:
        self._weight_bytes += sum(_bytes(variable.shape) for variable in self._variables[self._counted :])
        self._counted = len(self._variables)
        if self._weight_bytes > limits.MAX_WEIGHT_BYTES:
            raise PgKerasError(
                LIMIT_EXCEEDED,
                f"the model's weights exceed the limit of {limits.MAX_WEIGHT_BYTES} bytes",
                f"Up to {_subject(spec)} they take {self._weight_bytes} bytes.",
            )


def _check_output(spec: Config, shape: tuple[int | None, ...]) -> None:
    sizes = [size for size in shape if size is not None]
    if any(size <= 0 for size in sizes):
        raise malformed(f"{_subject(spec)} leaves nothing of its input: its output has the shape {shape}")
    if _bytes(sizes) > limits.MAX_WEIGHT_BYTES:
        raise PgKerasError(
            LIMIT_EXCEEDED,
            f"the output of {_subject(spec)} exceeds the limit of {limits.MAX_WEIGHT_BYTES} bytes for one row",
        )


def _revived(value: Any) -> Any:
    """Return call arguments with their slices, ellipses and arrays as objects."""
    if isinstance(value, list):
        return [_revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "class_name" in value:
        return keras.saving.deserialize_keras_object(value)
    return {key: _revived(item) for key, item in value.items()}
