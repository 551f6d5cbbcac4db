"""What 0.1.0 stored opens whole: it predicts, evaluates, exports and trains on as it did there."""

import json
from pathlib import Path

import pytest

from tests.support import fits

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "release_0.1.0.json").read_text())


def close_to(expected):
    """Another processor, or another TensorFlow, rounds a little differently."""
    return pytest.approx(expected, rel=1e-4, abs=1e-5)


def outputs(db, model):
    return fits.raw(db, model, "samples").ravel().tolist()


@pytest.fixture(scope="module", autouse=True)
def _restored(db):
    """Into the schema by which the models name their table of custom functions."""
    db.run("CREATE SCHEMA released; SET search_path = released, madlib")
    statements = (FIXTURES / "format_1.sql").read_text().splitlines()
    db.run("\n".join(line for line in statements if line.split()[2:3] in (["size"], ["samples"])))
    db.run((FIXTURES / "release_0.1.0.sql").read_text())
    if db.is_greenplum:
        for table in db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'released'"):
            placement = {"packed": "BY (buffer_id)", "samples": "RANDOMLY"}.get(table, "REPLICATED")
            db.run(f"ALTER TABLE {table} SET DISTRIBUTED {placement}")
    yield
    db.run("DROP SCHEMA released CASCADE")


def test_the_custom_function_names_the_workers_own(db):
    pickle = bytes(db.value("SELECT object FROM functions"))
    assert b"pgkeras.worker.custom" in pickle and b"top_k_accuracy" in pickle


@pytest.mark.parametrize("model", EXPECTED)
def test_it_predicts_and_evaluates_as_it_did(db, model):
    expected = EXPECTED[model]
    assert outputs(db, model) == close_to(expected["outputs"])
    scores = fits.evaluate(db, model, "samples")
    assert {name: scores[name] for name in expected["scores"]} == close_to(expected["scores"])


@pytest.mark.parametrize("model", EXPECTED)
def test_its_export_predicts_the_same(db, model):
    db.run("BEGIN; SELECT madlib_import('imported', madlib_export(%s))", [model])
    assert outputs(db, "imported") == close_to(EXPECTED[model]["outputs"])


@pytest.mark.parametrize("model", EXPECTED)
def test_it_trains_on_as_it_did(db, model):
    """One batch holds every row, so neither the shuffling nor the number of segments matters."""
    db.run("BEGIN")
    db.run(EXPECTED[model]["warm_start"])
    assert outputs(db, model) == close_to(EXPECTED[model]["outputs_after"])
