"""Optimizers, losses and metrics by name."""

import keras
import numpy as np
import pytest

from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, parse_call
from pgkeras.worker.metrics.keras_metric import KerasMetric
from pgkeras.worker.model.compiling import make_optimizer, split_learning_rate
from pgkeras.worker.model.losses import make_loss

LABELS = np.array([0, 2, 1, 1, 0, 2])
ONE_HOT = np.eye(3, dtype=np.float32)[LABELS]
PROBABILITIES = np.random.default_rng(0).dirichlet([1, 1, 1], 6).astype(np.float32)


def optimizer(text):
    return make_optimizer(parse_call(text, "optimizer"))


def loss(text):
    return make_loss(parse_call(text, "loss"))


def metric(text):
    return KerasMetric(parse_call(text, "metric"), units=3, of_classes=True)


def descend(stepper, steps=2):
    """Where a weight that starts at 0 is after some steps with a gradient of 1."""
    weight = keras.Variable(np.zeros(1, np.float32))
    for _ in range(steps):
        stepper.apply([keras.ops.ones(1)], [weight])
    return weight.numpy()[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sgd", -0.02),
        ("SGD(lr=1)", -2),
        ("SGD(lr=1, decay=1)", -1.5),
        ("SGD(decay=1)", -0.015),
        ("SGD(lr=1, decay=0.0, momentum=0.5, nesterov=False)", -2.5),
        ("SGD(lr=1, momentum=0.5, nesterov=True)", -3.25),
        ("SGD(learning_rate=1, clipvalue=0.25)", -0.5),
        ("SGD(learning_rate=1, global_clipnorm=0.5)", -1),
        ("ADAM(lr=0.1, epsilon=None)", -0.2),
    ],
)
def test_optimizer_steps(text, expected):
    assert descend(optimizer(text)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "name",
    ["sgd", "rmsprop", "adam", "adamw", "adamax", "nadam", "adagrad", "adadelta", "adafactor", "ftrl", "lamb", "lion"],
)
def test_an_assigned_rate_is_equivalent(name):
    rest, rate = split_learning_rate(Call(name, {"lr": 0.25, "clipnorm": 2}))
    assert (rest, rate) == (Call(name, {"clipnorm": 2}), 0.25)
    assigned = make_optimizer(rest)
    assigned.learning_rate = rate
    assert descend(assigned) == descend(optimizer(f"{name}(lr=0.25, clipnorm=2)")) != 0


@pytest.mark.parametrize("call", [Call("adam"), Call("SGD", {"lr": 0.1, "decay": 1e-6})])
def test_a_rate_that_is_absent_or_decays_is_not_split(call):
    assert split_learning_rate(call) == (call, None)


@pytest.mark.parametrize(
    ("make", "text", "message", "hint"),
    [
        (optimizer, "adamm", 'unknown optimizer "adamm"', "Adam"),
        (optimizer, "Adam(learning_rat=0.1)", 'no argument "learning_rat"', "learning_rate"),
        (optimizer, "Adam(lr=0.1, learning_rate=0.1)", "both", None),
        (optimizer, "Adam(lr=-1)", "0 or more, not -1", None),
        (optimizer, "Adam(lr='fast')", "a number", None),
        (optimizer, "Adam(beta_1=1)", "below 1", None),
        (optimizer, "SGD(nesterov='False')", "True or False", None),
        (optimizer, "SGD(clipnorm=1, clipvalue=1)", "invalid optimizer", None),
        (optimizer, "deserialize", "unknown optimizer", None),
        (optimizer, "LossScaleOptimizer", "unknown optimizer", None),
        (loss, "categorical_crosentropy", "unknown loss", "CategoricalCrossentropy|categorical_crossentropy"),
        (loss, "Huber(delta='wide')", "a number", None),
        (loss, "BinaryCrossentropy(from_logits='False')", "True or False", None),
        (loss, "MeanSquaredError(reduction='sum')", 'no argument "reduction"', None),
        (loss, "categorical_generalized_cross_entropy(q=1.5)", "above 0 and below 1", None),
        (loss, "ctc", 'loss "ctc" is not supported', None),
        (optimizer, "Adam(loss_scale_factor=0)", "above 0", None),
        (optimizer, "Muon(exclude_layers=['('])", "a list of layer names", None),
        (loss, "pinball_loss", "unknown loss", "quantile(q=0.9)"),
        (loss, "QuantileLoss(tau=0.9)", "unknown loss", "quantile(q=0.9)"),
        (loss, "quantile(q=[0.1, 0.9])", "one number above 0 and below 1", None),
        (loss, "CosineSimilarity(axis=0)", "must be -1", None),
        (metric, "MeanIoU(num_classes=2)", "at least 3", None),
        (loss, "get", "unknown loss", None),
        (metric, "acuracy", "unknown metric", "accuracy"),
        (metric, "MeanMetricWrapper(fn='mse')", "unknown metric", None),
        (metric, "PearsonCorrelation", "not supported", None),
        (metric, "F1Score", "several numbers", "macro"),
        (metric, "AUC(num_thresholds=1000000000)", "at most", None),
        (metric, "Precision(class_id=7)", "width 3", None),
    ],
)
def test_errors_name_the_cause(make, text, message, hint):
    with pytest.raises(PgKerasError, match=message) as caught:
        make(text)
    assert hint is None or any(word in caught.value.hint for word in hint.split("|"))


def test_nested_objects_are_refused():
    with pytest.raises(PgKerasError, match="dict"):
        make_optimizer(Call("Adam", {"learning_rate": {"class_name": "CosineDecay", "config": {}}}))


CHOSEN = PROBABILITIES[np.arange(6), LABELS]


@pytest.mark.parametrize(
    ("texts", "y_true", "y_pred", "expected"),
    [
        (
            "mse MSE mean_squared_error MeanSquaredError",
            ONE_HOT,
            PROBABILITIES,
            ((ONE_HOT - PROBABILITIES) ** 2).mean(1),
        ),
        ("mae Mean_Absolute_Error", LABELS, CHOSEN[:, None], np.abs(LABELS - CHOSEN)),
        ("mae", np.zeros((6, 3, 1)), PROBABILITIES[..., None], PROBABILITIES.mean(1)),
        ("categorical_crossentropy kld kullback_leibler_divergence", ONE_HOT, PROBABILITIES, -np.log(CHOSEN)),
        ("CategoricalCrossentropy(from_logits=True)", ONE_HOT, np.log(PROBABILITIES) + 3, -np.log(CHOSEN)),
        ("sparse_categorical_crossentropy(from_logits=True)", LABELS, np.log(PROBABILITIES), -np.log(CHOSEN)),
        ("SparseCategoricalCrossentropy", LABELS[:, None], PROBABILITIES, -np.log(CHOSEN)),
        ("Huber(delta=1) huber_loss", np.full(6, 3), CHOSEN[:, None], 2.5 - CHOSEN),
        ("quantile(q=0.9)", np.full(6, 3), CHOSEN[:, None], 0.9 * (3 - CHOSEN)),
        ("poisson_deviance", np.full(6, 2), CHOSEN[:, None], 2 * (2 * np.log(2 / CHOSEN) - 2 + CHOSEN)),
        ("poisson_deviance", np.zeros(6), CHOSEN[:, None], 2 * CHOSEN),
        ("Quantile(q=0.9)", np.zeros(6), CHOSEN[:, None], 0.1 * CHOSEN),
        ("dice", ONE_HOT, PROBABILITIES, np.full(6, 1 - CHOSEN.mean())),
    ],
)
def test_losses_are_given_for_each_row(texts, y_true, y_pred, expected):
    for text in texts.split():
        np.testing.assert_allclose(loss(text)(y_true, y_pred), expected, atol=1e-5)
