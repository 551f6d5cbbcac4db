"""Every accepted metric, on every form of output, equals the value counted in numpy from the predictions."""

import inspect

import keras
import numpy as np
import pytest
from sklearn import metrics as sklearn

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.worker.codecs import target_codec
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, parse_call
from pgkeras.worker import runtime
from pgkeras.worker.metrics.keras_metric import find_metric
from pgkeras.worker.metrics.scoring import ScoringPass
from pgkeras.worker.metrics.summary import summarise
from pgkeras.worker.metrics.tally import check_metrics
from tests.support.in_process import Fit, Rows, recipe, uncompiled
from tests.support.networks import layer, random_rows, sequential
from tests.support.soak import SOAK, size

ROWS = 60
INPUTS = random_rows(ROWS, 3)
GRID = np.array([-1e-7, *np.arange(1, 19) / 19, 1 + 1e-7])
"""The cut points of num_thresholds=20."""


@pytest.fixture(autouse=True)
def _threads_are_fixed(monkeypatch):
    """TensorFlow already runs in this process, so its threads cannot be set as a worker sets them."""
    monkeypatch.setattr(runtime, "require_keras", lambda: None)


class Counted:
    """Labels, and a probability for each class. A yes-or-no question is about the second of two, or else about all."""

    def __init__(self, labels, probabilities, units):
        self.labels = labels
        self.probabilities = probabilities.astype(np.float64)
        self.classes = probabilities.shape[1]
        self.predicted = probabilities.argmax(axis=1)
        self.one_hot = np.eye(self.classes)[labels]
        self.chosen = self.probabilities[np.arange(len(labels)), labels]
        asked = slice(1, 2) if self.classes == 2 else slice(None)
        self.yes, self.score = self.one_hot[:, asked].ravel() == 1, self.probabilities[:, asked].ravel()
        self.truth, self.output = self.one_hot[:, -units:], self.probabilities[:, -units:]
        self.unit_classes = list(range(self.classes))[-units:]

    def cell(self, actual, said, cut=0.5):
        return np.sum((self.yes == actual) & ((self.score > cut) == said))

    def recall(self, cut=0.5):
        return self.cell(True, True, cut) / self.yes.sum()

    def precision(self, cut=0.5):
        return self.cell(True, True, cut) / max(1, np.sum(self.score > cut))

    def specificity(self, cut):
        return self.cell(False, False, cut) / np.sum(~self.yes)

    def best(self, wanted, given, least):
        return max((wanted(cut) for cut in GRID if given(cut) >= least), default=0)

    def accuracy(self):
        return np.mean(self.predicted == self.labels)

    def in_top_two(self):
        return np.mean((self.probabilities > self.chosen[:, None]).sum(axis=1) < 2)

    def log_loss(self):
        return -np.log(self.chosen).mean()

    def binary_log_loss(self, gamma=0):
        right = np.where(self.yes, self.score, 1 - self.score)
        return -np.mean((1 - right) ** gamma * np.log(right))

    def f_score(self, average, beta=1.0):
        return sklearn.fbeta_score(self.labels, self.predicted, beta=beta, labels=self.unit_classes, average=average)

    def overlap(self, labels=None):
        return sklearn.jaccard_score(self.labels, self.predicted, labels=labels, average="macro")

    def margins(self):
        return np.maximum(0, 1 - (2 * self.truth - 1) * self.output)


def area(yes, score):
    """Scores between the same two cut points are tied."""
    return sklearn.roc_auc_score(yes, np.searchsorted(GRID, score))


def huber(errors, delta):
    return np.where(np.abs(errors) <= delta, errors**2 / 2, delta * (np.abs(errors) - delta / 2)).mean()


# Each key lists calls that must give the value. These take truths and outputs, whether of classes or of a number.
DISTANCES = {
    "mae MeanAbsoluteError": lambda truth, output: np.abs(truth - output).mean(),
    "mse MeanSquaredError": lambda truth, output: np.square(truth - output).mean(),
    "rmse": lambda truth, output: np.square(truth - output).mean() ** 0.5,
    "r2": sklearn.r2_score,
    "huber(delta=0.3)": lambda truth, output: huber(truth - output, 0.3),
    "logcosh LogCoshError": lambda truth, output: np.log(np.cosh(truth - output)).mean(),
}
RATIOS = {
    "mape MeanAbsolutePercentageError": lambda truth, output: np.mean(
        100 * np.abs(truth - output) / np.maximum(truth, 1e-7)
    ),
    "msle MeanSquaredLogarithmicError": sklearn.mean_squared_log_error,
    "poisson Poisson": lambda truth, output: np.mean(output - truth * np.log(output)),
}
OF_CLASSES = {
    "acc Accuracy categorical_accuracy CategoricalAccuracy": Counted.accuracy,
    "sparse_categorical_accuracy SparseCategoricalAccuracy": Counted.accuracy,
    "TopKCategoricalAccuracy(k=1) Precision(top_k=1)": Counted.accuracy,
    "SparseTopKCategoricalAccuracy(k=1,from_sorted_ids=True)": Counted.accuracy,
    "top_k_categorical_accuracy(k=2) sparse_top_k_categorical_accuracy(k=2)": Counted.in_top_two,
    "categorical_crossentropy CategoricalCrossentropy(from_logits=True) kld KLDivergence": Counted.log_loss,
    "sparse_categorical_crossentropy(from_logits=True) SparseCategoricalCrossentropy": Counted.log_loss,
    "categorical_focal_crossentropy": lambda c: -np.mean(0.25 * (1 - c.chosen) ** 2 * np.log(c.chosen)),
    "bce BinaryCrossentropy(from_logits=True)": Counted.binary_log_loss,
    "binary_focal_crossentropy": lambda c: c.binary_log_loss(gamma=2),
    "binary_accuracy(threshold=0.6) BinaryAccuracy(threshold=0.6)": lambda c: np.mean(c.yes == (c.score > 0.6)),
    "TruePositives": lambda c: c.cell(True, True),
    "TrueNegatives": lambda c: c.cell(False, False),
    "FalsePositives": lambda c: c.cell(False, True),
    "FalseNegatives(thresholds=0.6)": lambda c: c.cell(True, False, 0.6),
    "Precision": Counted.precision,
    "Recall": Counted.recall,
    "Precision(class_id=0)": lambda c: sklearn.precision_score(c.labels == 0, c.probabilities[:, 0] > 0.5),
    "Recall(class_id=1)": lambda c: sklearn.recall_score(c.labels == 1, c.probabilities[:, 1] > 0.5),
    "AUC(num_thresholds=20) AUC(num_thresholds=20,from_logits=True)": lambda c: area(c.yes, c.score),
    "AUC(num_thresholds=20,multi_label=True)": lambda c: np.mean([*map(area, c.truth.T, c.output.T)]),
    "PrecisionAtRecall(recall=0.61,num_thresholds=20)": lambda c: c.best(c.precision, c.recall, 0.61),
    "RecallAtPrecision(precision=0.41,num_thresholds=20)": lambda c: c.best(c.recall, c.precision, 0.41),
    "SensitivityAtSpecificity(specificity=0.61,num_thresholds=20)": lambda c: c.best(c.recall, c.specificity, 0.61),
    "SpecificityAtSensitivity(sensitivity=0.61,num_thresholds=20)": lambda c: c.best(c.specificity, c.recall, 0.61),
    "F1Score(average='micro')": lambda c: c.f_score("micro"),
    "F1Score(average='macro')": lambda c: c.f_score("macro"),
    "FBetaScore(average='weighted',beta=2.0)": lambda c: c.f_score("weighted", beta=2.0),
    "F1Score(average='micro',threshold=0.4)": lambda c: sklearn.f1_score(c.truth.ravel(), c.output.ravel() > 0.4),
    "MeanIoU(num_classes=3) OneHotMeanIoU(num_classes=3) MeanIoU(num_classes=3,sparse_y_pred=False)": Counted.overlap,
    "IoU(num_classes=3,target_class_ids=[1]) OneHotIoU(num_classes=3,target_class_ids=[1])": lambda c: c.overlap([1]),
    "BinaryIoU": lambda c: sklearn.jaccard_score(c.yes, c.score >= 0.5, average="macro"),
    "CosineSimilarity": lambda c: np.mean(c.chosen / np.linalg.norm(c.probabilities, axis=1)),
    "hinge Hinge": lambda c: c.margins().mean(),
    "squared_hinge SquaredHinge": lambda c: np.square(c.margins()).mean(),
    "categorical_hinge CategoricalHinge": lambda c: np.mean(
        1 + (c.probabilities * (1 - c.one_hot)).max(axis=1) - c.chosen
    ),
}
# The classes, the units, their activation, the target's link and the loss.
FORMS = {
    "one sigmoid": (2, 1, "sigmoid", "none", "binary_crossentropy"),
    "one logit": (2, 1, "linear", "sigmoid", "binary_crossentropy(from_logits=True)"),
    "two softmax": (2, 2, "softmax", "none", "categorical_crossentropy"),
    "two logits, sparse": (2, 2, "linear", "softmax", "sparse_categorical_crossentropy(from_logits=True)"),
    "three softmax, sparse": (3, 3, "softmax", "none", "sparse_categorical_crossentropy"),
    "three sigmoids": (3, 3, "sigmoid", "odds", "categorical_crossentropy"),
}


def calls(*tables):
    return " ".join(key for table in tables for key in table).split()


def expected(table, *arguments):
    values = {}
    for key, count in table.items():
        values.update({str(parse_call(text, "metric")): count(*arguments) for text in key.split()})
    return values


def frozen_fit(rows, units, activation, loss, metrics):
    """Its predictions stay the same while it trains, so its training metrics can be counted too."""
    architecture = sequential([3], layer("Dense", units=units, activation=activation))
    return Fit(architecture, rows, recipe("SGD(learning_rate=0)", loss, metrics))


def assert_reported(fit, values, in_training=True):
    """By the pass that validates and evaluates, here on two shards, and by a training pass."""
    with uncompiled():
        totals = {"scoring": [score(fit, slice(0, 20)), score(fit, slice(20, None))]}
        if in_training:
            totals["training"] = [fit.epoch()]
    for split, shards in totals.items():
        summary = summarise(fit.recipe, shards)
        found = {"loss": summary.loss, **summary.outputs[0]}
        assert {name: found[name] for name in values} == pytest.approx(values, rel=1e-4, abs=1e-5), split


def score(fit, shard):
    scoring = ScoringPass(fit.network, fit.recipe, fit.rows, detailed=True)
    scoring.feed(shard, None)
    return scoring.finish().totals


def outputs(fit):
    fit.network.weights.write(0, fit.weights.tobytes())
    with uncompiled():
        return fit.network.predict([INPUTS])[0]


def labelled(classes, link):
    labels = np.random.default_rng(3).choice(classes, ROWS, p=[0.65, 0.35] if classes == 2 else [0.5, 0.3, 0.2])
    return Rows(INPUTS, labels.astype(np.int32), Classes("y", list("abc"[:classes]), link=link))


def test_every_accepted_metric_is_counted():
    accepted = set()
    for name, _ in inspect.getmembers(keras.metrics, callable):
        try:
            accepted.add(find_metric(Call(name), units=2))
        except PgKerasError as error:
            assert f'"{name}"' in str(error)
    counted = {find_metric(parse_call(text, "metric"), units=2) for text in calls(DISTANCES, RATIOS, OF_CLASSES)}
    assert counted == accepted


@pytest.mark.parametrize("form", size(["one sigmoid", "two logits, sparse", "three softmax, sparse"], FORMS))
def test_classes(form):
    classes, units, activation, link, loss = FORMS[form]
    rows = labelled(classes, link)
    fit = frozen_fit(rows, units, activation, loss, calls(DISTANCES, RATIOS, OF_CLASSES))
    probabilities = target_codec(rows.encoding.targets[0]).values(outputs(fit))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-6)
    counted = Counted(rows.truths, probabilities, units)
    values = {**expected(OF_CLASSES, counted), **expected({**DISTANCES, **RATIOS}, counted.truth, counted.output)}
    values.update(loss=counted.log_loss(), accuracy=counted.accuracy())
    assert_reported(fit, values, in_training=SOAK or form == "one sigmoid")  # Both passes count with the same class.


def test_logits_that_only_the_metric_declares():
    """As in MADlib's functions, whose targets have no link."""
    rows, texts = labelled(2, "none"), ["AUC(num_thresholds=20, from_logits=True)"]
    fit = frozen_fit(rows, 2, "linear", "mse", texts)
    logits = outputs(fit)
    second = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    assert_reported(fit, {texts[0]: area(rows.truths, second)})


@pytest.mark.parametrize(("mean", "table"), [(20.0, {**DISTANCES, **RATIOS}), (1e9, DISTANCES)], ids=["small", "large"])
def test_a_number_in_its_own_units(mean, table):
    rows = Rows(INPUTS, INPUTS[:, :1] * INPUTS[:, 1:2], Quantity("y", mean=mean, scale=2.0))
    fit = frozen_fit(rows, 1, "linear", "mse", calls(table))
    truth, output = (mean + 2 * scaled.astype(np.float64) for scaled in (rows.truths, outputs(fit)))
    assert_reported(fit, expected(table, truth, output))


@pytest.mark.parametrize("text", ["accuracy", "AUC", "F1Score", "MeanIoU(num_classes=2)", "categorical_accuracy"])
def test_a_metric_for_classes_is_refused_in_regression(text):
    fit = frozen_fit(Rows(INPUTS, INPUTS[:, :1], Quantity("y")), 1, "linear", "mse", [text])
    with pytest.raises(PgKerasError, match='is for classes, but "y" is predicted by regression'):
        check_metrics(fit.network, fit.recipe)
