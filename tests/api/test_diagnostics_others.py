"""The functions that evaluate and operate a model, on the models of 0.1.0 and on a forecaster."""

from pathlib import Path

import pytest

from tests.support import fits, series
from tests.support.roles import acting_as, ordinary_role

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    db.run((FIXTURES / "format_1.sql").read_text())
    if db.is_greenplum:
        for table in db.column("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"):
            db.run(f"ALTER TABLE {table} SET DISTRIBUTED {'RANDOMLY' if table == 'samples' else 'REPLICATED'}")
    series.table(db, f"SELECT i AS t, {series.WEEKLY} AS y FROM generate_series(0, 27) i")
    series.fit(db, "s", "weekly", time_column="t", horizon=2)


@pytest.mark.parametrize(
    "call",
    [
        "madlib_explain('regression', s) FROM samples s",
        "madlib_predict_interval('regression', s) FROM samples s",
        "madlib_drift('regression', 'samples')",
        "madlib_cross_validate('regression', 'samples')",
        "madlib_drift('several', 'samples')",
        "madlib_cross_validate('several', 'samples')",
    ],
)
def test_an_old_model_needs_a_refit_for_what_it_did_not_store(db, call):
    error = db.error(f"SELECT {call}")
    assert error.sqlstate == "55000" and "needs a refit" in error.message_primary and "madlib_fit" in error.message_hint


def test_an_old_model_has_thresholds_and_no_trials(db):
    lowest = db.dicts("SELECT * FROM madlib_roc('boolean_logit', 'samples', 'true') ORDER BY threshold")[0]
    assert lowest["true_positives"] == db.value("SELECT count(*) FROM samples WHERE passed")
    assert db.rows("SELECT * FROM madlib_trials('boolean_logit')") == []


def test_models_of_every_origin_take_one_anothers_place(db):
    db.run("BEGIN")
    for model in "regression", "several", "array_target", "weekly", "boolean_logit":
        db.run("SELECT madlib_copy(%s, 'live', replace := true)", [model])
        for function in "madlib_describe", "madlib_history":
            assert db.rows(f"SELECT * FROM {function}('live')") == db.rows(f"SELECT * FROM {function}(%s)", [model])
    db.run("SELECT madlib_rename('live', 'retired')")
    assert fits.raw(db, "retired", "samples").tolist() == fits.raw(db, "boolean_logit", "samples").tolist()
    assert [name for name in fits.relations(db) if name.startswith("live") and "pkey" not in name] == []


def test_a_table_that_is_made_anew_keeps_its_grants(db):
    """Those of a search have other columns than madlib_fit's."""
    db.run("SELECT madlib_copy('several', 'granted')")
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON granted TO {role} WITH GRANT OPTION; GRANT SELECT ON granted_summary TO PUBLIC")
        db.run("SELECT madlib_copy('regression', 'granted', replace := true)")
        expected = fits.history(db, "regression", "training")
        with acting_as(db, role):
            assert fits.history(db, "granted", "training") == expected != []
            assert db.value("SELECT has_table_privilege('granted', 'SELECT WITH GRANT OPTION')")
            assert not db.value("SELECT has_table_privilege('granted', 'INSERT')")


@pytest.mark.parametrize(
    "call",
    [
        "madlib_explain('weekly', s) FROM s",
        "madlib_predict_interval('weekly', s) FROM s",
        "madlib_drift('weekly', 's')",
        "madlib_roc('weekly', 's')",
        "madlib_cross_validate('weekly', 's')",
    ],
)
def test_a_forecaster_names_the_functions_to_use(db, call):
    error = db.error(f"SELECT {call}")
    assert error.sqlstate == "42809" and "madlib_forecast" in error.message_hint


def test_a_forecaster_is_copied_and_renamed(db):
    db.run("BEGIN; SELECT madlib_copy('weekly', 'spare'); SELECT madlib_rename('spare', 'kept')")
    assert series.column(db, "forecast", model="kept") == series.column(db, "forecast", model="weekly") != []
