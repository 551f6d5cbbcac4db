"""With a Citus table as the source, a function gives the local table's result, or says which call does."""

import os
import secrets
from contextlib import closing

import pytest

from tests.support import small_model
from tests.support.database import Database

pytestmark = pytest.mark.skipif("PGKERAS_CITUS_DSN" not in os.environ, reason="needs PGKERAS_CITUS_DSN")

SOURCES = ["hashed", "one_shard", "reference", "a_view"]


@pytest.fixture(scope="module")
def citus():
    schema = f"test_{secrets.token_hex(4)}"
    with closing(Database(os.environ["PGKERAS_CITUS_DSN"])) as database:
        database.run(f"CREATE SCHEMA {schema}; SET search_path = {schema}, public, madlib")
        small_model.create_model(database)
        for name in SOURCES[:3]:
            small_model.create_points(database, name=name)
        database.run("SELECT create_distributed_table('hashed', 'id')")
        database.run("SELECT create_distributed_table('one_shard', NULL)")
        database.run("SELECT create_reference_table('reference')")
        database.run("CREATE VIEW a_view AS SELECT * FROM hashed")
        yield database
        database.run(f"DROP SCHEMA {schema} CASCADE")


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT metric, round(value::numeric, 4) FROM madlib_evaluate('m', '{}')",
        "SELECT * FROM madlib_drift('m', '{}')",
        "SELECT * FROM madlib_importance('m', '{}')",
        "SELECT * FROM madlib_confusion('m', '{}')",
        "SELECT id, prediction FROM madlib_score('m', '{}', 'id')",
        """SELECT madlib_predict_table('m', '{}', 'answers', 'id', keep := ARRAY['x'], replace := true);
           SELECT id, prediction, x FROM answers""",
    ],
)
def test_the_result_is_that_of_a_local_table(citus, query, source):
    assert sorted(citus.rows(query.format(source))) == sorted(citus.rows(query.format("points"))) != []


def test_cross_validation(citus):
    query = "SELECT fold, metric, round(value::numeric, 4) FROM madlib_cross_validate('m', %s, 2)"
    assert citus.rows(query, ["hashed"]) == citus.rows(query, ["points"])


def test_a_join_to_the_scores(citus):
    assert (
        citus.value("SELECT count(*) FROM hashed h JOIN madlib_score('m', 'hashed', 'id') s ON s.id::int = h.id") == 120
    )


@pytest.mark.parametrize("source", ["hashed", "one_shard"])
def test_a_row_prediction_on_a_worker_names_the_cure(citus, source):
    error = citus.error(f"SELECT madlib_predict('m', t) FROM {source} t")
    assert (error.sqlstate, "madlib_score" in error.message_hint) == ("0A000", True)
