"""Training gives the weights and the losses of plain `model.fit`, from the same start and on the same batches."""

import inspect

import keras
import numpy as np
import pytest

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.worker.model.compiling import make_optimizer
from pgkeras.worker.model.losses import make_loss
from tests.support.in_process import Fit, Rows, plain_keras, recipe, uncompiled
from tests.support.networks import layer, random_rows, sequential
from tests.support.soak import size

EPOCHS = 2
INPUTS = random_rows(21, 3)  # Two whole batches and a short one.
LABELS = np.arange(21, dtype=np.int32) ** 2 % 5 % 3
NUMBERS = Rows(INPUTS, np.abs(INPUTS[:, :1] * 3 + INPUTS[:, 1:2]), Quantity("y"))
TWO_CLASSES = Rows(INPUTS, LABELS % 2, Classes("y", ["a", "b"]))
THREE_CLASSES = Rows(INPUTS, (LABELS + (INPUTS[:, 0] > 0)).astype(np.int32) % 3, Classes("y", ["a", "b", "c"]))

BETAS = {"beta_1": 0.6, "beta_2": 0.8, "epsilon": 0.01}
OWN_OPTIONS = {
    "Adadelta": {"rho": 0.6, "epsilon": 0.01},
    "Adafactor": {
        "beta_2_decay": -0.5,
        "epsilon_1": 0.01,
        "epsilon_2": 0.5,
        "clip_threshold": 0.5,
        "relative_step": False,
    },
    "Adagrad": {"initial_accumulator_value": 0.4, "epsilon": 0.01},
    "Adam": {**BETAS, "amsgrad": True},
    "AdamW": {**BETAS, "amsgrad": True},
    "Adamax": BETAS,
    "Ftrl": {
        "learning_rate_power": -0.3,
        "initial_accumulator_value": 0.4,
        "l1_regularization_strength": 0.01,
        "l2_regularization_strength": 0.1,
        "l2_shrinkage_regularization_strength": 0.1,
        "beta": 0.1,
    },
    "Lamb": BETAS,
    "Lion": {"beta_1": 0.6, "beta_2": 0.8},
    "Muon": {
        "adam_beta_1": 0.6,
        "adam_beta_2": 0.8,
        "adam_weight_decay": 0.2,
        "adam_lr_ratio": 0.5,
        "epsilon": 0.01,
        "exclude_layers": ["last"],
        "exclude_embeddings": False,
        "muon_a": 3.0,
        "muon_b": -4.0,
        "muon_c": 1.8,
        "momentum": 0.6,
        "ns_steps": 2,
        "nesterov": False,
        "rms_rate": 0.4,
    },
    "Nadam": BETAS,
    "RMSprop": {"rho": 0.6, "momentum": 0.5, "epsilon": 0.01, "centered": True},
    "SGD": {"momentum": 0.5, "nesterov": True},
    "ScheduleFreeAdamW": {**BETAS, "warmup_steps": 2},
}
CLIPPING = [{"clipnorm": 0.2}, {"clipvalue": 0.1}]
SHARED_OPTIONS = [
    *CLIPPING,
    {"weight_decay": 0.3},
    {"global_clipnorm": 0.2},
    {"use_ema": True, "ema_momentum": 0.7},
    {"use_ema": True, "ema_momentum": 0.7, "ema_overwrite_frequency": 4},
    {"loss_scale_factor": 64.0},
    {"gradient_accumulation_steps": 2},  # An epoch has three batches, so a sum is carried into the next.
]
TOGETHER = {
    "weight_decay": 0.3,
    "global_clipnorm": 0.5,
    "use_ema": True,
    "ema_momentum": 0.7,
    "ema_overwrite_frequency": 2,
    "loss_scale_factor": 64.0,
    "gradient_accumulation_steps": 2,
}


def network(units=1, activation="linear"):
    hidden = layer("Dense", units=4, activation="tanh")
    return sequential([3], hidden, layer("Dense", units=units, activation=activation, name="last"))


def assert_parity(fit, optimizer, loss, labels, **more):
    losses = fit.losses(EPOCHS)
    keras_weights, keras_losses = plain_keras(fit, optimizer, loss, labels, EPOCHS, **more)
    assert np.abs(keras_weights - fit.start_weights).max() > 1e-4
    np.testing.assert_allclose(fit.weights, keras_weights, rtol=1e-4, atol=5e-6, equal_nan=False)
    np.testing.assert_allclose(losses, keras_losses, rtol=1e-4, atol=1e-6)


def assert_optimizer_parity(name, options):
    options = {"learning_rate": 0.05, **options}
    fit = Fit(network(), NUMBERS, recipe(str(Call(name, options))))
    assert_parity(fit, getattr(keras.optimizers, name)(**options), "mse", NUMBERS.truths)


def accepted(namespace, make):
    """The names in a Keras namespace that pgkeras takes. It must refuse the others by name."""
    names = set()
    for name, _ in inspect.getmembers(namespace, callable):
        try:
            make(Call(name))
            names.add(name)
        except PgKerasError as error:
            assert f'"{name}"' in str(error)
    return names


def keywords(target):
    return set(inspect.signature(target).parameters) - {"name", "kwargs", "dtype", "reduction", "y_true", "y_pred"}


def test_every_accepted_optimizer_and_option_has_a_case():
    assert accepted(keras.optimizers, make_optimizer) == set(OWN_OPTIONS)
    shared = {"learning_rate"}.union(*SHARED_OPTIONS)
    for name, options in OWN_OPTIONS.items():
        assert keywords(getattr(keras.optimizers, name)) == shared | set(options)


@pytest.mark.parametrize("name", OWN_OPTIONS)
def test_each_optimizer_with_its_options_and_the_shared_ones(name):
    with uncompiled():
        assert_optimizer_parity(name, {**OWN_OPTIONS[name], **TOGETHER})


@pytest.mark.parametrize("options", size(CLIPPING, [{}, *SHARED_OPTIONS]), ids="-".join)
@pytest.mark.parametrize("name", size(["SGD"], OWN_OPTIONS))
def test_a_shared_option_alone(name, options):
    with uncompiled():
        assert_optimizer_parity(name, options)


@pytest.mark.parametrize(("name", "options"), [("AdamW", {"use_ema": True, "ema_momentum": 0.7}), ("SGD", TOGETHER)])
def test_in_the_compiled_loop(name, options):
    assert_optimizer_parity(name, options)


def test_none_switches_off_what_it_does_in_keras():
    with uncompiled():
        assert_optimizer_parity("Muon", {"weight_decay": None, "adam_weight_decay": None, "rms_rate": None})


def test_keras2_decay():
    with uncompiled():
        fit = Fit(network(), NUMBERS, recipe("SGD(lr=0.1, decay=0.5)"))
        schedule = keras.optimizers.schedules.InverseTimeDecay(0.1, 1, 0.5)
        assert_parity(fit, keras.optimizers.SGD(schedule), "mse", NUMBERS.truths)


# By the name of Keras's function: the form of the labels, and a value for each option.
SMOOTHED = {"from_logits": True, "label_smoothing": 0.2, "axis": -1}
FOCAL = {"alpha": 0.4, "gamma": 1.5}
LOSSES = {
    "binary_crossentropy": ("binary", SMOOTHED),
    "binary_focal_crossentropy": ("binary", {**SMOOTHED, **FOCAL, "apply_class_balancing": True}),
    "hinge": ("binary", {}),
    "squared_hinge": ("binary", {}),
    "categorical_crossentropy": ("one-hot", SMOOTHED),
    "categorical_focal_crossentropy": ("one-hot", {**SMOOTHED, **FOCAL}),
    "categorical_hinge": ("one-hot", {}),
    "cosine_similarity": ("one-hot", {"axis": -1}),
    "kl_divergence": ("one-hot", {}),
    "dice": ("one-hot", {"axis": 1}),
    "tversky": ("one-hot", {"alpha": 0.3, "beta": 0.7, "axis": 1}),
    "categorical_generalized_cross_entropy": ("numbered", {"q": 0.7}),
    "sparse_categorical_crossentropy": ("numbered", {**SMOOTHED, "ignore_class": 1}),
    "sparse_categorical_focal_crossentropy": (
        "numbered",
        {**FOCAL, "from_logits": True, "ignore_class": 1, "axis": -1},
    ),
    "huber": ("quantity", {"delta": 0.5}),
    "log_cosh": ("quantity", {}),
    "mean_absolute_error": ("quantity", {}),
    "mean_absolute_percentage_error": ("quantity", {}),
    "mean_squared_error": ("quantity", {}),
    "mean_squared_logarithmic_error": ("quantity", {}),
    "poisson": ("quantity", {}),
}
FORMS = {
    "binary": (TWO_CLASSES, 1, "sigmoid", TWO_CLASSES.truths.astype(np.float32)),
    "one-hot": (THREE_CLASSES, 3, "softmax", np.eye(3, dtype=np.float32)[THREE_CLASSES.truths]),
    "numbered": (THREE_CLASSES, 3, "softmax", THREE_CLASSES.truths),
    "quantity": (NUMBERS, 1, "softplus", NUMBERS.truths),
}


def loss_class(function_name):
    classes = {name.lower(): found for name, found in inspect.getmembers(keras.losses, inspect.isclass)}
    return classes[function_name.replace("_", "")]


def test_every_accepted_loss_and_option_has_a_case():
    assert accepted(keras.losses, make_loss) == {*LOSSES, *(loss_class(name).__name__ for name in LOSSES)}
    for name, (_, options) in LOSSES.items():
        assert keywords(getattr(keras.losses, name)) == keywords(loss_class(name)) == set(options)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_with_its_options(name):
    form, options = LOSSES[name]
    rows, units, activation, labels = FORMS[form]
    architecture = network(units, "linear" if options.get("from_logits") else activation)
    with uncompiled():
        fit = Fit(architecture, rows, recipe(loss=str(Call(name, options))))
        assert_parity(fit, "sgd", loss_class(name)(**options), labels)
    truth, output = labels.reshape(len(labels), -1), fit.network.predict([INPUTS])[0]
    as_class = make_loss(Call(loss_class(name).__name__, options))(truth, output)
    np.testing.assert_array_equal(as_class, make_loss(Call(name, options))(truth, output))


def test_class_weights_penalties_and_constraints():
    hidden = layer(
        "Dense",
        units=4,
        kernel_regularizer=layer("L2", l2=0.1),
        kernel_constraint=layer("MaxNorm", max_value=0.5),
    )
    architecture = sequential([3], hidden, layer("Dense", units=3, activation="softmax"))
    weights = [0.5, 3.0, 0.0]
    loss = "sparse_categorical_crossentropy"
    with uncompiled():
        fit = Fit(architecture, THREE_CLASSES, recipe(loss=loss, class_weights=weights))
        assert_parity(fit, "sgd", loss, THREE_CLASSES.truths, class_weight=dict(enumerate(weights)))


def test_batch_normalisation_and_activity_penalties_on_whole_batches():
    rows = Rows(INPUTS[:16], NUMBERS.truths[:16], Quantity("y"))
    layers = [layer("BatchNormalization"), layer("ActivityRegularization", l2=0.1), layer("Dense", units=1)]
    with uncompiled():
        fit = Fit(sequential([3], *layers), rows, recipe())
        assert_parity(fit, "sgd", "mse", rows.truths)
        scored = fit.network.score(fit.recipe, [rows.inputs], [rows.truths])[0]
        fit.network.model.compile(loss="mse")
        in_keras = fit.network.model.evaluate(rows.inputs, rows.truths, batch_size=4, verbose=0)
    assert scored.mean() == pytest.approx(in_keras, rel=1e-5)


def test_masked_rows_are_left_out_of_the_mean():
    rows = Rows(INPUTS * (LABELS > 0)[:, None].astype(np.float32), NUMBERS.truths, Quantity("y"))
    fit = Fit(sequential([3], layer("Masking"), layer("Dense", units=1)), rows, recipe())
    assert_parity(fit, "sgd", "mse", rows.truths)


# Sequences of one to four tokens, padded with zeros.
TOKENS = np.random.default_rng(2).integers(1, 6, (21, 4)) * (np.arange(4) <= np.arange(21)[:, None] % 4)
STEPS = random_rows(21, 4, 2) * (TOKENS > 0)[:, :, None]
EMBEDDING = layer("Embedding", input_dim=6, output_dim=3, mask_zero=True, name="embedding")


@pytest.mark.parametrize(
    ("inputs", "layers", "optimizer"),
    [
        (TOKENS, [EMBEDDING, layer("LSTM", units=2)], Call("AdamW", {"use_ema": True, "ema_momentum": 0.7})),
        (TOKENS, [EMBEDDING, layer("GlobalAveragePooling1D")], Call("Muon", {"gradient_accumulation_steps": 2})),
        (STEPS, [layer("Masking"), layer("Bidirectional", layer=layer("SimpleRNN", units=2))], Call("SGD")),
        (STEPS, [layer("GRU", units=2)], Call("RMSprop")),
    ],
    ids=["embedding and LSTM", "embedding and pooling", "masked and bidirectional", "GRU"],
)
def test_sequence_networks(inputs, layers, optimizer):
    rows = Rows(inputs.astype(np.float32), TWO_CLASSES.truths, Classes("y", ["a", "b"]))
    architecture = sequential(inputs.shape[1:], *layers, layer("Dense", units=1, activation="sigmoid"))
    fit = Fit(architecture, rows, recipe(str(optimizer), "binary_crossentropy"))
    in_keras = getattr(keras.optimizers, optimizer.name)(**optimizer.arguments)
    assert_parity(fit, in_keras, "binary_crossentropy", rows.truths)


def test_a_scaled_loss_changes_nothing_for_an_embedding():
    """Keras itself fails on this, so the reference is unscaled."""
    rows = Rows(TOKENS.astype(np.float32), NUMBERS.truths, Quantity("y"))
    architecture = sequential([4], EMBEDDING, layer("GlobalAveragePooling1D"), layer("Dense", units=1))
    with uncompiled():
        assert_parity(Fit(architecture, rows, recipe("SGD(loss_scale_factor=64)")), "sgd", "mse", rows.truths)


@pytest.mark.parametrize("optimizer", ["Adam(use_ema=True)", "Nadam", "sgd"])
def test_a_frozen_network_keeps_its_weights_and_has_a_loss(optimizer):
    fit = Fit(sequential([3], layer("Dense", units=1, trainable=False)), NUMBERS, recipe(optimizer))
    with uncompiled():
        losses = fit.losses(EPOCHS)
    errors = INPUTS @ fit.start_weights[:3] + fit.start_weights[3] - NUMBERS.truths[:, 0]
    assert losses == pytest.approx([np.mean(errors**2)] * EPOCHS, rel=1e-5)
    np.testing.assert_array_equal(fit.weights, fit.start_weights)
