"""Keras's private names: each still does what pgkeras needs, and only one file uses them."""

import ast
import inspect
import json
from pathlib import Path

import keras
import numpy as np
import pytest

import pgkeras
from pgkeras.worker import keras_private

PACKAGE = Path(pgkeras.__file__).parent
OTHER_LIBRARIES = {"_exit", "_dill", "_create_code", "_load_type", "_import_module", "_asdict", "_replace", "_fields"}
"""Of os, dill and named tuples."""


def small_model():
    return keras.Sequential([keras.Input([2]), keras.layers.Dense(3, name="only")])


def built(optimizer):
    optimizer.build(small_model().trainable_variables)
    return optimizer


def test_nested_layers():
    inner = keras.layers.Dense(1)
    outer = keras.layers.TimeDistributed(inner)
    assert keras_private.nested_layers(outer) == [outer, inner]


def test_last_outputs():
    dense = keras.layers.Dense(3)
    dense(keras.Input([2]))
    dense(keras.Input([5, 2]))
    assert [output.shape for output in keras_private.last_outputs(dense)] == [(None, 5, 3)]


def test_statistics_shape():
    normalization = keras.layers.Normalization()
    normalization.build((None, 4, 3))
    assert keras_private.statistics_shape(normalization) == (3,)


def test_mask_of():
    rows = keras.ops.array([[0.0], [1.0]])
    assert keras_private.mask_of(rows) is None
    assert keras_private.mask_of(keras.layers.Masking()(rows)).numpy().tolist() == [False, True]


def test_attach_mask():
    sequences = keras.ops.convert_to_tensor([[[1.0], [5.0]]])
    keras_private.attach_mask(sequences, keras.ops.convert_to_tensor([[True, False]]))
    assert keras.layers.GlobalAveragePooling1D()(sequences).numpy().tolist() == [[1]]


def test_replace_wrapped():
    wrapper, ones = keras.layers.TimeDistributed(keras.layers.Dense(1)), np.ones((1, 1, 2), np.float32)
    wrapper(ones)
    summing = keras.layers.Dense(1, kernel_initializer="ones")
    summing.build((None, 2))
    keras_private.replace_wrapped(wrapper, summing)
    assert wrapper(ones).numpy().tolist() == [[[2]]]
    assert [id(each) for each in wrapper.weights] == [id(each) for each in summing.weights]


def test_forget_calls():
    dense = keras.layers.Dense(3)
    dense(keras.Input([2]))
    keras_private.forget_calls(dense)
    dense(keras.Input([5, 2]))
    assert dense.output.shape == (None, 5, 3)


def test_rename_operation():
    operation = keras.ops.abs(keras.Input([2]))._keras_history.operation
    keras_private.rename_operation(operation, "renamed")
    assert (operation.name, operation.get_config()["name"]) == ("renamed", "renamed")


def test_takes_training():
    assert keras_private.takes_training(keras.layers.Dropout(0.5))
    assert not keras_private.takes_training(keras.layers.Flatten())


def test_run_graph():
    port = keras.Input((1,))
    model = keras.Model(port, keras.layers.Rescaling(2)(keras.layers.Rescaling(3)(port)))
    assert keras_private.run_graph(model, [1], lambda operation, given: given + operation.scale) == 6


def unallocated_ones():
    pending = []
    keras_private.collect_unallocated(pending)
    with keras.StatelessScope(initialize_variables=False):
        variable = keras.Variable(keras.initializers.Ones(), shape=[2])
    keras_private.collect_unallocated([])
    return variable, pending


def test_collect_unallocated():
    variable, pending = unallocated_ones()
    assert [id(each) for each in pending] == [id(variable)]


def test_allocate():
    variable, _ = unallocated_ones()
    keras_private.allocate(variable)
    variable.assign_add([1, 2])
    assert variable.numpy().tolist() == [2, 3]


def test_wrap_initializer():
    variable, _ = unallocated_ones()
    keras_private.wrap_initializer(variable, lambda ones: lambda shape, dtype: 5 * ones(shape, dtype))
    keras_private.allocate(variable)
    assert variable.numpy().tolist() == [5, 5]


def test_batch_counter():
    optimizer = keras.optimizers.SGD(gradient_accumulation_steps=2)
    optimizer.apply([keras.ops.ones(1)], [keras.Variable([0.0])])
    assert keras_private.batch_counter(optimizer).numpy() == 1


def test_slots():
    assert keras_private.slots(built(keras.optimizers.SGD())) == []
    assert [slot.shape for slot in keras_private.slots(built(keras.optimizers.SGD(momentum=0.5)))] == [(2, 3), (3,)]


def test_moving_averages():
    optimizer, weight = keras.optimizers.SGD(1.0, use_ema=True, ema_momentum=0.5), keras.Variable([0.0])
    for _ in range(2):
        optimizer.apply([keras.ops.ones(1)], [weight])
    assert [average.numpy().item() for average in keras_private.moving_averages(optimizer)] == [-1.5]
    assert keras_private.moving_averages(built(keras.optimizers.SGD())) == []


def test_moments():
    optimizer = built(keras.optimizers.Adam())
    optimizer.apply([keras.ops.full(shape, 10.0) for shape in ((2, 3), (3,))])
    first, second = ([float(keras.ops.mean(each)) for each in moment] for moment in keras_private.moments(optimizer))
    assert (first, second) == (pytest.approx([1, 1]), pytest.approx([0.1, 0.1]))


def test_slots_copied_from_weights():
    optimizer = keras.optimizers.ScheduleFreeAdamW()
    optimizer.build([keras.Variable([4.0])])
    assert [slot.numpy().item() for slot in keras_private.slots_copied_from_weights(optimizer)] == [4]
    assert keras_private.slots_copied_from_weights(built(keras.optimizers.Adam())) == []


def test_unreduced_loss():
    loss = keras_private.unreduced_loss(keras.losses.huber, {"delta": 10.0})
    assert loss(np.array([2.0, 4.0]), np.zeros((2, 1))).numpy().tolist() == [2, 8]


def test_config_json():
    assert json.loads(keras_private.config_json(small_model()))["config"]["layers"][1]["config"]["name"] == "only"


def test_save_weights():
    assert keras_private.save_weights(small_model()).startswith(b"\x89HDF")


def test_load_weights():
    saved, loaded = small_model(), small_model()
    keras_private.load_weights(loaded, keras_private.save_weights(saved), "")
    np.testing.assert_array_equal(loaded.get_weights()[0], saved.get_weights()[0])


def test_restore_backend_functions():
    keras_private.restore_backend_functions()
    assert keras.backend.square(3.0).numpy() == 9


def test_each_function_has_a_test_of_its_name():
    functions = [name for name, found in vars(keras_private).items() if inspect.isfunction(found)]
    assert functions
    assert [name for name in functions if f"test_{name}" not in globals()] == []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in OTHER_LIBRARIES


def private_names(source):
    """Imports from Keras's insides, and private attributes of anything but the object itself."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                if path.startswith(("keras.src", "keras._")):
                    yield path
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if (is_private(node.attr) and owner not in ("self", "cls")) or (owner, node.attr) == ("keras", "src"):
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            name = node.args[1]
            if isinstance(name, ast.Constant) and is_private(name.value):
                yield ast.unparse(node)


@pytest.mark.parametrize(
    "source", ["from keras import src", "import keras.src.ops", "keras.src.ops", "self.layer._x", "getattr(a, '_x')"]
)
def test_a_private_name_is_noticed(source):
    assert list(private_names(source))


def test_no_other_file_uses_a_private_name():
    files = [path for path in (PACKAGE / "worker").rglob("*.py") if path.name != "keras_private.py"]
    assert files
    assert [(path.name, name) for path in files for name in private_names(path.read_text())] == []
