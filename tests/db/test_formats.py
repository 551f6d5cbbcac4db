"""Models outlive releases. The files in fixtures/ were written by the first release of each format: never edit them."""

import json
from pathlib import Path

import pytest

from pgkeras.db.models import FORMAT_VERSION
from tests.support.small_model import copy_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "format_1.json").read_text())
EXPECTED_2 = json.loads((FIXTURES / "format_2.json").read_text())
EXPECTED_OF_KINDS = json.loads((FIXTURES / "format_2_kinds.json").read_text())
EXPECTED_3 = json.loads((FIXTURES / "format_3.json").read_text())
EXPECTED_3 |= json.loads((FIXTURES / "format_3_kinds.json").read_text())
EXPECTED_3 |= json.loads((FIXTURES / "format_3_groups.json").read_text())


def close_to(expected):
    """Another processor, or another TensorFlow, rounds a little differently."""
    return pytest.approx(expected, rel=1e-4, abs=1e-5)


def outputs(db, model, source="samples"):
    rows = db.column(f"SELECT madlib_predict_raw(%s, s) FROM {source} s ORDER BY id", [model])
    return [number for row in rows for number in row]


@pytest.fixture(scope="module", autouse=True)
def _restored(db):
    for name in "format_1", "format_2", "format_2_kinds", "format_3", "format_3_kinds", "format_3_groups":
        db.run((FIXTURES / f"{name}.sql").read_text())
    if db.is_greenplum:
        for table in db.column("SELECT tablename FROM pg_tables WHERE schemaname = %s", [db.schema]):
            if table not in ("samples", "visits", "notes", "sessions", "flats", "tills", "stalls"):
                db.run(f"ALTER TABLE {table} SET DISTRIBUTED REPLICATED")


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format_{FORMAT_VERSION}.sql").exists()


@pytest.mark.parametrize("model", EXPECTED["models"])
def test_a_stored_model_predicts_as_it_did(db, model):
    expected = EXPECTED["models"][model]
    assert outputs(db, model) == close_to(expected["outputs"])
    assert db.value("SELECT count(*) FROM madlib_history(%s)", [model]) == expected["history"]
    db.run("BEGIN; SELECT madlib_predict_table(%s, 'samples', 'answers', 'id')", [model])
    for answers in (
        db.column("SELECT madlib_predict(%s, s) FROM samples s ORDER BY id", [model]),
        db.column("SELECT prediction::text FROM answers ORDER BY id"),
    ):
        if model == "regression":
            assert list(map(float, answers)) == close_to(list(map(float, expected["answers"])))
        else:
            assert answers == expected["answers"]


def test_a_stored_model_evaluates_as_it_did(db):
    scores = dict(db.rows("SELECT * FROM madlib_evaluate('text_classes', 'samples')"))
    assert {name: scores[name] for name in EXPECTED["scores"]} == close_to(EXPECTED["scores"])


def test_a_stored_regression_exports_and_predicts_the_same(db):
    db.run("BEGIN; SELECT madlib_import('imported', madlib_export('regression'))")
    answers = db.column("SELECT madlib_predict('imported', s)::float8 FROM samples s ORDER BY id")
    assert answers == close_to(list(map(float, EXPECTED["models"]["regression"]["answers"])))


def test_a_stored_model_trains_on_with_its_optimizer(db):
    """One batch holds every row, so neither the shuffling nor the number of segments matters."""
    db.run("BEGIN")
    db.run("SELECT madlib_fit('samples', 'regression', 'price', warm_start := true, epochs := 3, shards := 1)")
    assert outputs(db, "regression") == close_to(EXPECTED["warm_start"])


@pytest.mark.parametrize("model", EXPECTED_2)
def test_a_model_in_format_2_predicts_and_trains_on_as_it_did(db, model):
    expected = EXPECTED_2[model]
    assert outputs(db, model, "visits") == close_to(expected["outputs"])
    db.run("BEGIN")
    db.run(
        "SELECT madlib_fit('visits', %s, %s, warm_start := true, epochs := 1, shards := 1)", [model, expected["target"]]
    )
    assert outputs(db, model, "visits") == pytest.approx(expected["warm_start"], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("query", EXPECTED_OF_KINDS)
def test_text_anomaly_and_forecast_models_answer_as_they_did(db, query):
    assert db.column(query) == close_to(EXPECTED_OF_KINDS[query])


def test_a_forecaster_in_format_2_gives_the_median_and_says_how_to_get_the_mean(db):
    query = "SELECT forecast FROM madlib_forecast('demand', 'notes', statistic := %s) ORDER BY step"
    assert db.column(query, ["median"]) == db.column(query, [None])
    error = db.error(query, ["mean"])
    assert error.sqlstate == "55000" and "madlib_fit_series" in error.message_hint


@pytest.mark.parametrize("query", EXPECTED_3)
def test_models_in_format_3_answer_as_they_did(db, query):
    assert db.column(query) == close_to(EXPECTED_3[query])


def test_a_newer_format_is_refused_whatever_its_columns(db):
    copy_model(db, "newer", "regression")
    db.run("UPDATE newer SET format_version = %s", [FORMAT_VERSION + 1])
    db.run("ALTER TABLE newer DROP encoding")
    for sql in (
        "SELECT madlib_predict('newer', s) FROM samples s",
        "SELECT madlib_predict_table('newer', 'samples', 'answers', 'id')",
        "SELECT madlib_evaluate('newer', 'samples')",
        "SELECT madlib_export('newer')",
        "SELECT madlib_fit('samples', 'newer', 'price', warm_start := true)",
    ):
        error = db.error(sql)
        assert error.sqlstate == "0A000"
        assert f"version {FORMAT_VERSION + 1}, and this pgkeras reads up to {FORMAT_VERSION}" in error.message_primary
