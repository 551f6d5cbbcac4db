"""Baselines, thresholds, explanations, intervals and drift, against what scikit-learn and plain sums give."""

import itertools
import json
import math
from datetime import date, timedelta

import numpy as np
import pytest
from sklearn import metrics

from tests.support import fits
from tests.support.roles import acting_as, ordinary_role

COLUMNS = "id int, x float8, y float8, colour text, day date, sensors real[], sick boolean, grade text, cost float8"
FEATURES = ["x", "y", "colour", "day", "sensors"]
BENT = {"architecture": [{"class_name": "Dense", "config": {"units": 8, "activation": "tanh"}}]}
QUICK = {"optimizer": "Adam(learning_rate=0.05)", "batch_size": 128, "epochs": 6}


def drawn(count, seed):
    """The noise of `cost` is five times as large where x is above 0."""
    random = np.random.default_rng(seed)
    for number in range(count):
        x, y, *sensors = random.normal(size=14).tolist()
        colour = str(random.choice(["red", "green", "blue"], p=[0.6, 0.3, 0.1]))
        day = date(2024, 1, 1) + timedelta(int(random.integers(300)))
        sick = bool(2 * x + x * y + (colour == "red") + random.logistic() > 2.5)
        grade = "abc"[np.digitize(y + random.normal() / 2, [-0.5, 1])]
        cost = 100 + 10 * y + random.normal() * (5 if x > 0 else 1)
        yield number, x, None if number % 10 == 0 else y, colour, day, sensors, sick, grade, cost


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    db.run("SET extra_float_digits = 3")
    fits.load(db, "past", COLUMNS, drawn(3000, 1))
    fits.load(db, "fresh", COLUMNS, drawn(1000, 2))
    db.notices.clear()
    fits.fit(db, "past", "sickness", "sick", features=FEATURES, validation_split=0.2, **BENT, **QUICK)
    fits.fit(db, "past", "grades", "grade", features=["x", "y"], architecture=[], **QUICK)
    db.run("CREATE VIEW whole AS SELECT * FROM past WHERE y IS NOT NULL")
    fits.fit(db, "whole", "costs", "cost", features=["x", "y"], validation_split=0.4, architecture=[], **QUICK)
    assert fits.notices(db, "WARNING") == []


def probabilities(db, model, label, source="fresh"):
    query = "SELECT (probabilities ->> %s)::float8 FROM madlib_score(%s, %s, 'id') ORDER BY id::int"
    return np.array(db.column(query, [label, model, source]))


def test_the_baseline_comes_after_the_other_metrics(db):
    sick, costs = (np.array(db.column(f"SELECT {name} FROM fresh")) for name in ("sick", "cost"))
    scores = fits.evaluate(db, "sickness", "fresh")
    assert list(scores)[-3:] == ["auc", "baseline_accuracy", "baseline_loss"]
    assert scores["baseline_accuracy"] == pytest.approx(1 - sick.mean())
    assert scores["baseline_loss"] == pytest.approx(metrics.log_loss(sick, np.full(len(sick), sick.mean())))
    scores = fits.evaluate(db, "costs", "fresh")
    assert list(scores) == ["loss", "mae", "rmse", "r2", "baseline_rmse"]
    assert scores["baseline_rmse"] == pytest.approx(costs.std(), rel=1e-5)


def test_a_fit_warns_of_a_useless_model_and_of_a_giveaway(db):
    db.run("CREATE VIEW leaky AS SELECT id, day, sick, CASE WHEN sick THEN cost ELSE 0 END AS treatment FROM past")
    fits.fit(db, "leaky", "useless", "sick", features=["day"], validation_split=0.2, architecture=[], **QUICK)
    assert fits.notices(db, "WARNING:  the model does not beat the baseline: on the validation rows")
    assert not fits.notices(db, "away")
    db.notices.clear()
    fits.fit(db, "leaky", "cheat", "sick", architecture=[], **QUICK)
    (warning,) = fits.notices(db, "WARNING")
    assert 'column "treatment" all but gives the target "sick" away' in warning


@pytest.mark.parametrize(("model", "target", "label"), [("sickness", "sick", None), ("grades", "grade", "b")])
def test_the_curve_is_scikit_learns(db, model, target, label):
    curve = db.dicts("SELECT * FROM madlib_roc(%s, 'fresh', %s)", [model, label])
    label = label or "true"
    assert {row["positive_label"] for row in curve} == {label}
    truths = db.column(f"SELECT {target}::text = %s FROM fresh ORDER BY id", [label])
    scores = probabilities(db, model, label)
    rates, recalls, thresholds = (each[1:] for each in metrics.roc_curve(truths, scores, drop_intermediate=False))
    precisions = metrics.precision_recall_curve(truths, scores)[0][-2::-1]
    expected = {"threshold": thresholds, "false_positive_rate": rates, "recall": recalls, "precision": precisions}
    for name, values in expected.items():
        assert [row[name] for row in curve] == pytest.approx(values, abs=1e-6)
    middle = curve[len(curve) // 3]
    chosen = scores >= middle["threshold"] - 1e-7
    counts = [middle[name] for name in ("true_negatives", "false_positives", "false_negatives", "true_positives")]
    assert counts == metrics.confusion_matrix(truths, chosen).ravel().tolist()
    assert middle["f1"] == pytest.approx(metrics.f1_score(truths, chosen))


def test_a_label_that_training_never_saw_is_on_neither_side(db):
    db.run("""CREATE VIEW misspelt AS SELECT x, y, CASE WHEN id < 300 THEN grade || '+' ELSE grade END AS grade
              FROM fresh;
              CREATE VIEW well_spelt AS SELECT * FROM fresh WHERE id >= 300;
              CREATE VIEW renamed AS SELECT x, y, grade || '+' AS grade FROM fresh""")
    query = "SELECT true_positives, false_positives FROM madlib_roc('grades', %s, 'b')"
    assert db.rows(query, ["misspelt"]) == db.rows(query, ["well_spelt"])
    assert fits.notices(db, "left out 300 rows with a label that training never saw, such as 'a+'")
    assert "every row" in db.error(query, ["renamed"]).message_primary
    assert "baseline_loss" not in fits.evaluate(db, "grades", "renamed")


def test_a_long_curve_is_thinned_and_stays_exact(db):
    db.run("""CREATE VIEW many AS SELECT i AS id, sin(i) AS x, 2 * cos(i * 1.7) AS y,
                  CASE WHEN cos(i * 1.7) + sin(i * 3.1) > 1 THEN 'c' ELSE 'a' END AS grade
              FROM generate_series(1, 16000) i""")
    curve = np.array(db.rows("SELECT false_positive_rate, recall FROM madlib_roc('grades', 'many', 'c')"))
    truths, scores = db.column("SELECT grade = 'c' FROM many ORDER BY id"), probabilities(db, "grades", "c", "many")
    assert len(curve) <= 10_000 < len(set(scores)) and curve[-1].tolist() == [1, 1]
    assert metrics.auc(*curve.T) == pytest.approx(metrics.roc_auc_score(truths, scores), abs=1e-4)


def test_contributions_are_exact_shapley_values(db):
    """With the stored references turned back into rows, and every subset of the columns put to madlib_predict_proba."""
    stored, profile = fits.features(db, "grades"), db.value("SELECT training FROM grades")["profile"]
    references = profile["references"]
    inputs = np.frombuffer(bytes(db.value("SELECT decode(%s, 'base64')", [references])), "<f4").reshape(-1, 3).tolist()

    def unscaled(name, value):
        return value * stored[name]["scale"] + stored[name]["mean"]

    starts = [{"x": unscaled("x", x), "y": None if is_null else unscaled("y", y)} for x, y, is_null in inputs]
    row = {"x": 0.3, "y": 1.5}

    def worth(taken):
        mixed = [json.dumps({**start, **{name: row[name] for name in taken}}) for start in starts]
        query = "SELECT (madlib_predict_proba('grades', r) ->> 'c')::float8 FROM unnest(%s) r"
        return np.average(db.column(query, [mixed]), weights=profile["reference_weights"])

    expected = dict.fromkeys(row, 0)
    for order in itertools.permutations(row):
        for place, name in enumerate(order):
            expected[name] += (worth(order[: place + 1]) - worth(order[:place])) / math.factorial(len(row))
    found = db.value("SELECT madlib_explain('grades', %s)", [json.dumps(row)])
    assert found["label"] == "c" and found["contributions"] == pytest.approx(expected, abs=1e-5)
    assert [found["baseline"], found["prediction"]] == pytest.approx([worth([]), worth(row)], abs=1e-5)


def test_contributions_add_up_and_never_change(db, connect):
    query = """SELECT madlib_explain('sickness', f, 'true'), madlib_predict_proba('sickness', f)
               FROM fresh f WHERE id < 20 ORDER BY id"""
    rows = db.rows(query)
    for found, probability in rows:
        assert sorted(found["contributions"]) == sorted(FEATURES)
        assert found["prediction"] == pytest.approx(probability["true"], abs=1e-6)
        assert found["baseline"] + sum(found["contributions"].values()) == pytest.approx(found["prediction"], abs=1e-9)
    assert rows[0][0]["baseline"] == pytest.approx(probabilities(db, "sickness", "true").mean(), abs=0.04)
    assert max(FEATURES, key=lambda name: sum(abs(found["contributions"][name]) for found, _ in rows)) == "x"
    assert connect().rows(query) == rows


def test_a_regression_is_explained_in_the_targets_units(db):
    found = db.value("""SELECT madlib_explain('costs', '{"x": 0, "y": 2}')""")
    assert "label" not in found and found["baseline"] == pytest.approx(100, abs=1.5)
    assert found["contributions"] == pytest.approx({"x": 0, "y": 20}, abs=2)


def test_an_interval_covers_what_it_says_and_is_wider_where_it_is_noisy(db):
    query = """SELECT avg((r @> cost::numeric)::int)::float8, avg(upper(r) - lower(r))::float8 FROM (
                   SELECT x, cost, madlib_predict_interval('costs', f, %s) AS r FROM fresh f
                   WHERE y IS NOT NULL OFFSET 0
               ) ranges GROUP BY x > 0 ORDER BY x > 0"""
    (calm, calm_width), (noisy, noisy_width) = db.rows(query, [0.9])
    assert 0.87 <= (calm + noisy) / 2 <= 0.93 and min(calm, noisy) > 0.8
    assert noisy_width > 2.5 * calm_width
    assert np.mean(db.rows(query, [0.5]), axis=0)[0] == pytest.approx(0.5, abs=0.06)
    row = '{"x": 0, "y": 0}'
    assert db.value("SELECT madlib_predict_interval('costs', %s, 0.99999)::text", [row]) == "[0,)"
    assert db.rows("SELECT madlib_predict_interval('costs', %s, NULL), madlib_explain('costs', NULL::text)", [row]) == [
        (None, None)
    ]


def drift(db, source):
    return {row["feature"]: row for row in db.dicts("SELECT * FROM madlib_drift('sickness', %s)", [source])}


def test_drift_is_quiet_on_the_same_data_and_needs_no_labels(db):
    db.run("CREATE VIEW unlabelled AS SELECT x, y, colour, day, sensors FROM fresh")
    found = drift(db, "unlabelled")
    assert {name: row["verdict"] for name, row in found.items()} == dict.fromkeys(FEATURES, "stable")
    assert found["y"]["missing"] == 0.1 and found["y"]["expected_missing"] == pytest.approx(0.1, abs=0.02)
    db.run("CREATE VIEW few AS SELECT * FROM fresh WHERE id < 5")
    assert {row["verdict"] for row in drift(db, "few").values()} == {"too few rows"}


def test_drift_names_each_kind_of_change(db):
    db.run("""CREATE VIEW changed AS SELECT x + 1 AS x, y, CASE WHEN id % 2 = 0 THEN day END AS day,
                  CASE id % 10 WHEN 0 THEN NULL WHEN 1 THEN 'pink' WHEN 2 THEN 'teal' ELSE colour END AS colour,
                  CASE WHEN id % 4 > 0 THEN sensors[1:11] || 9::real END AS sensors FROM fresh""")
    found = drift(db, "changed")
    assert [name for name, row in found.items() if row["verdict"] != "drifted"] == ["y"] == list(found)[-1:]
    assert [found[name]["missing"] for name in ("day", "colour", "sensors")] == [0.5, 0.1, 0.25]
    assert found["colour"]["unseen"] == 0.2 and found["x"]["distance"] == pytest.approx(1, abs=0.25)


def test_they_all_work_in_a_read_only_transaction_and_above_a_limit(db):
    db.run("BEGIN READ ONLY")
    assert len(drift(db, "fresh")) == len(FEATURES)
    assert db.value("SELECT max(recall) FROM madlib_roc('sickness', 'fresh')") == 1
    ((found, reach),) = db.rows("""SELECT madlib_explain('costs', f), madlib_predict_interval('costs', f)
                                   FROM (SELECT * FROM fresh ORDER BY id LIMIT 1) f""")
    assert reach.lower < found["prediction"] < reach.upper


def test_the_profile_is_as_private_as_the_weights(db):
    calls = [
        "madlib_explain('costs', f) FROM fresh f WHERE id = 1",
        "madlib_predict_interval('costs', f) FROM fresh f WHERE id = 1",
        "madlib_drift('costs', 'fresh')",
    ]
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON fresh, costs TO {role}")
        with acting_as(db, role):
            assert all(db.rows(f"SELECT {call}") for call in calls)
        db.run(f"REVOKE SELECT ON costs FROM {role}")
        with acting_as(db, role):
            for call in [*calls, "madlib_copy('costs', 'pg_temp.taken')", "madlib_cross_validate('costs', 'fresh')"]:
                assert db.error(f"SELECT {call}").sqlstate == "42501"


@pytest.mark.parametrize(
    ("call", "state", "words"),
    [
        ("madlib_roc('costs', 'fresh')", "42809", "does not predict labels"),
        ("madlib_roc('grades', 'fresh')", "22023", "label must say which"),
        ("madlib_roc('sickness', 'fresh', 'yes')", "22023", "has no label 'yes'"),
        ("madlib_explain('costs', '{}', 'a')", "22023", "has no label 'a'"),
        ("madlib_explain('costs', '{\"x\": 1}')", "42703", 'no column "y"'),
        ("madlib_predict_interval('grades', '{}')", "42809", "not a regression"),
        ("madlib_predict_interval('costs', '{}', 90)", "22023", "coverage must be above 0 and below 1"),
        ("madlib_predict_interval('costs', '{}', 'NaN')", "22023", "coverage must be above 0 and below 1"),
        ("madlib_drift('costs', 'sickness')", "42703", 'column "x" does not exist'),
    ],
)
def test_bad_input(db, call, state, words):
    error = db.error(f"SELECT * FROM {call}")
    assert error.sqlstate == state and words in error.message_primary


@pytest.mark.parametrize(
    ("change", "call", "state"),
    [
        (lambda training: training.pop("profile"), "madlib_explain('costs', '{}')", "55000"),
        (lambda training: training.pop("profile"), "madlib_predict_interval('costs', '{}')", "55000"),
        (lambda training: training.pop("profile"), "madlib_drift('costs', 'fresh')", "55000"),
        (lambda training: training["profile"].pop("intervals"), "madlib_predict_interval('costs', '{}')", "55000"),
        (lambda training: training["profile"].update(references="AAAA"), "madlib_explain('costs', ROW)", "22000"),
        (lambda training: training["profile"]["columns"].pop(), "madlib_drift('costs', 'fresh')", "22000"),
        (
            lambda training: training["profile"]["columns"][0]["histograms"][0]["cuts"].pop(),
            "madlib_drift('costs', 'fresh')",
            "22000",
        ),
        (
            lambda training: training["profile"]["intervals"]["noise"]["positions"].append(99),
            "madlib_predict_interval('costs', ROW)",
            "22000",
        ),
    ],
)
def test_a_profile_that_is_missing_or_damaged(db, change, call, state):
    training = db.value("SELECT training FROM costs")
    change(training)
    db.run("BEGIN; UPDATE costs SET training = %s", [json.dumps(training)])
    error = db.error("SELECT * FROM " + call.replace("ROW", """'{"x": 1, "y": 1}'"""))
    assert error.sqlstate == state and "again" in error.message_hint
