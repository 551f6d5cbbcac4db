"""The SQL of docs/operating.md runs, and gives what its text says."""

import numpy as np
import pytest

from tests.support import fits
from tests.support.pages import only, run_page


@pytest.fixture(scope="module")
def page(db):
    results = run_page(db, "docs/operating.md")
    assert fits.notices(db, "WARNING") == []
    return results


def test_evaluating(db, page):
    scores = dict(only(page, "madlib_evaluate"))
    assert scores["auc"] > 0.9 and scores["accuracy"] > scores["baseline_accuracy"] + 0.1
    ((auc, spread),) = only(page, "madlib_cross_validate")
    assert auc > 0.9 and spread < 0.05
    trials = only(page, "madlib_trials")
    assert len(trials) == 4 and trials[0][-1] and (1, 0.02) in [row[:2] for row in trials]
    ((threshold, _, recall, _),) = only(page, "madlib_roc")
    assert threshold == pytest.approx(0.25, abs=0.2) and recall > 0.9


def test_one_row(db, page):
    ((found,),) = only(page, '"calls": 10')
    assert found["label"] == "true" and found["prediction"] > 0.9
    assert sorted(found["contributions"], key=found["contributions"].get)[-2:] == ["plan", "calls"]
    _, covered, widths = np.array(only(page, "madlib_predict_interval"), float).T
    assert covered.mean() == pytest.approx(0.9, abs=0.06)  # Three standard errors, for 300 validation rows.
    assert widths[-1] > 2 * widths[0]


def test_weekly_use(db, page):
    verdicts = {row[0]: row[-1] for row in only(page, "madlib_drift")}
    assert verdicts == {"plan": "drifted", "calls": "drifted", "months": "stable", "bill": "stable"}
    assert fits.weights(db, "leaving") == fits.weights(db, "leaving_before") != fits.weights(db, "leaving_rejected")


def test_anomalies(db, page):
    ((found,),) = only(page, '"bill": 250')
    assert found["prediction"] > 0.9 and found["contributions"]["bill"] > 0.8
    scores = db.column("SELECT prediction::float8 FROM madlib_score('anomalies', 'past', 'id')")
    assert min(scores) > 0 and np.quantile(scores, [0.5, 0.99]) == pytest.approx([0.05, 0.5], abs=0.01)
    usual = """{"plan": "%s", "months": 30, "calls": 2, "bill": 60}"""
    family, basic, new = (
        float(db.value("SELECT madlib_predict('anomalies', %s)", [usual % plan])) for plan in ("family", "basic", "new")
    )
    assert family < 0.1 and min(basic, new) > 0.3  # No one value is odd in the second, but they are together.
    blank = db.value(
        """SELECT madlib_explain('anomalies', '{"plan": "family", "months": 30, "calls": null, "bill": 60}')"""
    )
    assert blank["prediction"] > 0.5 and max(blank["contributions"], key=blank["contributions"].get) == "calls"
    assert db.value("SELECT task FROM madlib_models() WHERE model = %s", [f"{db.schema}.anomalies"]) == "anomaly"
    assert db.value("SELECT count(*) FROM madlib_drift('anomalies', 'recent') WHERE verdict = 'stable'") == 4
    for call in "madlib_evaluate", "madlib_importance", "madlib_cross_validate", "madlib_roc", "madlib_confusion":
        assert db.error(f"SELECT {call}('anomalies', 'past')").sqlstate == "42809"
