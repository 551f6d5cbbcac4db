"""Everything that pgkeras takes from Keras beyond its public interface. A new Keras can break only this file."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import keras
from keras.src.backend.common import global_state
from keras.src.losses import LossFunctionWrapper
from keras.src.saving import saving_lib


def nested_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return the layer itself, and those inside it at any depth."""
    return list(layer._flatten_layers())


def last_outputs(layer: keras.Layer) -> list[keras.KerasTensor]:
    """Return what the layer gave when it was last called in a graph."""
    return list(layer._inbound_nodes[-1].output_tensors)


def statistics_shape(layer: keras.layers.Normalization) -> tuple[int, ...]:
    return tuple(layer._mean_and_var_shape)


def mask_of(tensor: Any) -> Any:
    """Return the mask that a layer attached to its output, or None."""
    return getattr(tensor, "_keras_mask", None)


def attach_mask(tensor: Any, mask: Any) -> None:
    tensor._keras_mask = mask


def replace_wrapped(wrapper: keras.layers.Wrapper, layer: keras.Layer) -> None:
    """Replace a wrapper's layer with one that has the same weights, although a built layer refuses new parts."""
    wrapper._tracker.unlock()
    wrapper._tracker.untrack(wrapper.layer)
    wrapper.layer = layer
    wrapper._tracker.lock()


def forget_calls(layer: keras.Layer) -> None:
    """Forget a layer's calls.

    Keras takes the number of its outputs from its first call, even in another graph.
    """
    layer._inbound_nodes.clear()


def rename_operation(operation: keras.Operation, name: str) -> None:
    """Rename an operation in its config too, which has the arguments that it was made with."""
    operation.name = name
    if config := getattr(operation, "_auto_config", None):
        config.config["name"] = name


def takes_training(operation: Any) -> bool:
    return bool(getattr(operation, "_call_has_training_arg", False))


def run_graph(model: keras.Model, inputs: list[Any], call: Callable[..., Any]) -> Any:
    """Return the outputs of a Functional model, with `call(operation, *args, **kwargs)` in the place of each call."""
    return model._run_through_graph(inputs, operation_fn=lambda operation: partial(call, operation))


def collect_unallocated(variables: list[keras.Variable]) -> None:
    """Add to this list each variable that a StatelessScope leaves without a value from now on."""
    global_state.set_global_attribute("uninitialized_variables", variables)


def allocate(variable: keras.Variable) -> None:
    variable._deferred_initialize()


def wrap_initializer(variable: keras.Variable, wrap: Callable[[Any], Any]) -> None:
    variable._initializer = wrap(variable._initializer)


def batch_counter(optimizer: keras.Optimizer) -> keras.Variable:
    """Return the optimizer's count of batches.

    The public `iterations` counts updates, which gradient accumulation lowers.
    """
    return optimizer._iterations


def slots(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Return the optimizer's variables, but for its counter and its learning rate."""
    others = {id(optimizer._iterations), id(optimizer._learning_rate)}
    return [variable for variable in optimizer.variables if id(variable) not in others]


def moving_averages(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Return the moving average of each trainable variable, if the optimizer has `use_ema`."""
    return list(optimizer._model_variables_moving_average) if optimizer.use_ema else []


def moments(optimizer: keras.optimizers.Adam) -> tuple[list[keras.Variable], list[keras.Variable]]:
    """Return Adam's first and second moments of each trainable variable."""
    return list(optimizer._momentums), list(optimizer._velocities)


def slots_copied_from_weights(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Return a slot for each trainable variable, if the optimizer has a slot that starts at the weights."""
    return list(optimizer._momentums) if type(optimizer).__name__ == "ScheduleFreeAdamW" else []


def unreduced_loss(function: Callable[..., Any], arguments: dict[str, Any]) -> keras.Loss:
    """Wrap a loss so that, as under compile(), targets of shape (rows,) can meet outputs of shape (rows, 1)."""
    return LossFunctionWrapper(function, reduction=None, **arguments)


def config_json(model: keras.Model) -> str:
    """Return the config.json of a .keras file."""
    return str(saving_lib._serialize_model_as_json(model)[0])


def save_weights(model: keras.Model) -> bytes:
    """Return the HDF5 of a .keras file.

    model.save() would make a temporary directory, which a killed worker would leave.
    """
    file = io.BytesIO()
    with closing(saving_lib.H5IOStore(file, mode="w")) as store:
        saving_lib._save_state(model, store, None, "", visited_saveables=set())
    return file.getvalue()


def load_weights(model: keras.Model, hdf5: bytes, group: str) -> None:
    with closing(saving_lib.H5IOStore(io.BytesIO(hdf5), mode="r")) as store:
        saving_lib._load_state(model, store, None, group, visited_saveables=set())


def restore_backend_functions() -> None:
    """Restore K.square, K.mean and the like, which Keras 2 functions call and Keras 3 keeps only under tf.keras."""
    from keras._tf_keras.keras import backend

    for name in set(dir(backend)) - set(dir(keras.backend)):
        setattr(keras.backend, name, getattr(backend, name))
