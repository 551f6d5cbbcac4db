"""Reported metrics against scikit-learn, the probabilities behind them, and class_weight."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support import fits
from tests.support.networks import layer


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    """Classes that overlap. The values of x repeat, so scores tie."""
    db.run("""CREATE TABLE cases AS SELECT x, x + noise > 2.2 AS rare, width_bucket(x + noise, -1, 2.9, 2) AS band
    FROM (
        SELECT i % 41 / 10.0 - 2 AS x, sin(i * i) AS noise FROM generate_series(1, 1000) i
    ) terms""")
    for model, target, class_weight in (
        ("bands", "band", None),
        ("plain", "rare", None),
        ("balanced", "rare", "balanced"),
    ):
        fit(db, model, target, class_weight)


def fit(db, model, target, class_weight):
    db.run(
        """SELECT madlib_fit('cases', %s, %s, features := '{x}', architecture := '[]', optimizer := 'SGD(lr=0.5)',
                             epochs := 3, class_weight := %s)""",
        [model, target, class_weight],
    )


def evaluate(db, model, source="cases"):
    return dict(db.rows("SELECT * FROM madlib_evaluate(%s, %s)", [model, source]))


@pytest.mark.parametrize(
    ("model", "target", "query"),
    [
        ("bands", "band", "SELECT * FROM cases"),
        ("bands", "band", "SELECT * FROM cases WHERE band <> 1"),
        ("bands", "band", "SELECT x, CASE WHEN rare THEN 9 ELSE band END AS band FROM cases"),
        ("balanced", "rare", "SELECT * FROM cases"),
    ],
    ids=["several classes", "a class only predicted", "an unseen label", "two classes"],
)
def test_macro_averages(db, model, target, query):
    db.run(f"BEGIN; CREATE VIEW scored AS {query}")
    actual, predicted = zip(
        *db.rows(f"SELECT {target}::text, madlib_predict(%s, j) FROM scored j", [model]), strict=True
    )
    expected = metrics.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)[:3]
    found = evaluate(db, model, "scored")
    assert [found["macro_precision"], found["macro_recall"], found["macro_f1"]] == pytest.approx(expected)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted))
    assert 0.2 < found["macro_f1"] < 0.95
    assert ("auc" in found) == (target == "rare")


def test_auc_and_loss_which_class_weights_leave_alone(db):
    rows = db.rows("SELECT rare, (madlib_predict_proba('balanced', c) ->> 'true')::float8 FROM cases c")
    actual, scores = zip(*rows, strict=True)
    found = evaluate(db, "balanced")
    assert 0.8 < found["auc"] == pytest.approx(metrics.roc_auc_score(actual, scores))
    assert found["loss"] == pytest.approx(metrics.log_loss(actual, scores), rel=1e-4)


def test_equal_rows_tie_wherever_they_lie_in_a_batch(db):
    for step, rows in enumerate([7, 23, 45, 29, 70, 23, 45, 21, 38, 301]):
        db.run(
            f"""CREATE OR REPLACE VIEW alike AS
                SELECT {step} * 0.4 - 2 AS x, i > {rows} - 3 AS rare FROM generate_series(1, {rows}) i"""
        )
        assert evaluate(db, "balanced", "alike")["auc"] == 0.5


def test_auc_of_one_class_is_null(db):
    db.run("CREATE VIEW common AS SELECT * FROM cases WHERE NOT rare")
    assert evaluate(db, "plain", "common")["auc"] is None


def test_balanced_weights_find_the_rare_class(db):
    plain, balanced = evaluate(db, "plain"), evaluate(db, "balanced")
    assert balanced["macro_recall"] > plain["macro_recall"] + 0.1


def test_balanced_means_rows_over_classes_times_the_class_rows(db):
    weights = db.value("""SELECT json_object_agg(rare::text, 1000 / 2.0 / total)::text
                          FROM (SELECT rare, count(*) AS total FROM cases GROUP BY 1) counts""")
    fit(db, "by_hand", "rare", weights)
    by_hand, balanced = (db.value(f"SELECT encoding FROM {model}")["targets"][0] for model in ("by_hand", "balanced"))
    assert by_hand["weights"] == pytest.approx(balanced["weights"])


def probabilities(db, model, labels):
    rows = db.column("SELECT madlib_predict_proba(%s, c) FROM cases c ORDER BY x, band", [model])
    return np.array([[row[label] for label in labels] for row in rows])


def test_keras_metrics_in_the_history_and_in_an_evaluation(db):
    """With a rate of 0 the predictions never change, so the training rows' metrics can be counted too."""
    names = ["Precision", "Recall", "F1Score(average='macro')"]
    still = {"architecture": [], "optimizer": "SGD(learning_rate=0)", "epochs": 1, "validation_table": "halves"}
    db.run("CREATE VIEW halves AS SELECT x, band > 0 AS high FROM cases")
    fits.fit(
        db, "halves", "two_units", "high", loss="sparse_categorical_crossentropy", metrics=names, shards=2, **still
    )
    actual, predicted = zip(*db.rows("SELECT high, madlib_predict('two_units', h)::boolean FROM halves h"), strict=True)
    counted = [
        metrics.precision_score(actual, predicted),
        metrics.recall_score(actual, predicted),
        metrics.f1_score(actual, predicted, average="macro"),
    ]
    evaluated = evaluate(db, "two_units", "halves")
    for name, value in zip(names, counted, strict=True):
        recorded = [
            *fits.history(db, "two_units", "training", name),
            *fits.history(db, "two_units", "validation", name),
        ]
        assert [*recorded, evaluated[name]] == pytest.approx([value] * 3, rel=1e-5)
        assert value != pytest.approx(evaluated["accuracy"], rel=1e-3)


@pytest.mark.parametrize("loss", [None, "binary_crossentropy"])
def test_a_sigmoid_for_each_class_gives_probabilities(db, loss):
    sigmoids = layer("Sequential", layers=[layer("Dense", units=4, activation="sigmoid")])
    arguments = {"architecture": sigmoids, "optimizer": "Adam(lr=0.1)", "loss": loss, "epochs": 3, "replace": True}
    fits.fit(db, "cases", "sigmoids", "band", features=["x"], **arguments)
    found = probabilities(db, "sigmoids", "0123")
    outputs = np.array(db.column("SELECT madlib_predict_raw('sigmoids', c) FROM cases c ORDER BY x, band"))
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-6)
    if loss:
        assert found == pytest.approx(outputs / outputs.sum(axis=1, keepdims=True), abs=1e-6)
    else:
        bands = db.column("SELECT band FROM cases ORDER BY x, band")
        counted = metrics.log_loss(bands, found / found.sum(axis=1, keepdims=True))
        assert evaluate(db, "sigmoids")["loss"] == pytest.approx(counted, rel=1e-3)


def test_a_quantile_loss_predicts_that_quantile(db):
    db.run("CREATE VIEW noisy AS SELECT i / 100.0 AS x, i / 100.0 + sin(i * i) AS y FROM generate_series(1, 600) i")
    fits.fit(db, "noisy", "upper", "y", architecture=[], optimizer="Adam(lr=0.02)", loss="quantile(q=0.9)", epochs=15)
    below = db.value("SELECT avg((y < madlib_predict('upper', n)::float8)::int)::float8 FROM noisy n")
    assert below == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("target", "class_weight", "message"),
    [
        ("rare", "even", "must be 'balanced', or a JSON object"),
        ("rare", '{"true": -1}', "weights of 0 or more"),
        ("rare", '{"maybe": 2}', "not a class"),
        ("x", "balanced", "is for classification"),
    ],
)
def test_faulty_class_weight(db, target, class_weight, message):
    error = db.error("SELECT madlib_fit('cases', 'refused', %s, class_weight := %s)", [target, class_weight])
    assert message in error.message_primary
