"""madlib_evaluate's metrics for classes, against scikit-learn, and class_weight."""

import pytest
from sklearn import metrics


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
    db.run(f"BEGIN; CREATE VIEW judged AS {query}")
    actual, predicted = zip(
        *db.rows(f"SELECT {target}::text, madlib_predict(%s, j) FROM judged j", [model]), strict=True
    )
    expected = metrics.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)[:3]
    found = evaluate(db, model, "judged")
    assert [found["macro_precision"], found["macro_recall"], found["macro_f1"]] == pytest.approx(expected)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted))
    assert 0.2 < found["macro_f1"] < 0.95
    assert ("auc" in found) == (target == "rare")


def test_auc_and_loss_which_class_weights_leave_alone(db):
    rows = db.rows("SELECT rare, (madlib_predict_proba('balanced', c) ->> 'true')::float8 FROM cases c")
    actual, scores = zip(*rows, strict=True)
    found = evaluate(db, "balanced")
    # The last bit of a score can differ between numpy and Keras, and swap a pair of near-equal rows.
    assert 0.8 < found["auc"] == pytest.approx(metrics.roc_auc_score(actual, scores), abs=2e-4)
    assert found["loss"] == pytest.approx(metrics.log_loss(actual, scores), rel=1e-4)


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
    assert db.value("SELECT a.model_weights = b.model_weights FROM by_hand a, balanced b")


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
