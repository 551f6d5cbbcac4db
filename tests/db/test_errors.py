"""An error shows nothing of the inside, and its HINT leads to a call that works."""

import re

import pytest

from tests.support import small_model


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    small_model.create_model(db)


@pytest.mark.parametrize(
    "call",
    [
        "madlib_fit('points', 'never', 'absent')",
        "madlib_fit('unfinite', 'never', 'side')",
        "madlib_evaluate('m', 'absent')",
        "madlib_predict('absent', '{}')",
        "madlib_predict('m', '{}')",
        "madlib_predict_proba('m', u) FROM unfinite u",
        "madlib_predict_raw('m', ARRAY[1])",
        "madlib_predict_table('m', 'unfinite', 'never', 'id')",
        "madlib_export('points')",
        "madlib_keras_fit('absent', 'never', 'networks', 1, '', '', 1)",
    ],
)
def test_the_context_names_at_most_the_function_called(db, call):
    db.run("BEGIN; CREATE VIEW unfinite AS SELECT id, x + 'Infinity' AS x, colour, side FROM points")
    context = db.error(f"SELECT {call}").context or ""
    function = call.partition("(")[0]
    assert context == "" or re.fullmatch(rf".*\b{function}\b.*", context)
    assert "_pgkeras" not in context


@pytest.mark.parametrize("row", ["(x, colour)", "ROW(p.*)"])
def test_a_bare_tuple_is_told_how_to_name_its_fields(db, row):
    query = "SELECT madlib_predict('m', {}) FROM points p ORDER BY id"
    error = db.error(query.format(row))
    assert (error.sqlstate, "without column names" in error.message_primary) == ("42703", True)
    assert db.rows(query.format(error.message_hint.partition(": ")[2])) == db.rows(query.format("p"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("madlib_fit('points', 'never', NULL)", "target is NULL"),
        ("madlib_fit('points', NULL, 'side')", "NULL/empty output"),
        ("madlib_fit(NULL, 'never', 'side')", "for the table"),
        ("madlib_predict_table('m', 'points', 'never', NULL)", "id_column is NULL"),
        ("madlib_predict(NULL, '{}')", "for the model"),
        ("madlib_evaluate(NULL, 'points')", "for the model"),
    ],
)
def test_a_null_name_is_called_null(db, call, words):
    error = db.error(f"SELECT {call}")
    assert words in f"{error.message_primary} {error.message_detail}"
    assert "as a string" in error.message_hint


def in_function(db, path, query):
    db.run(
        f"""DROP FUNCTION IF EXISTS wrapped();
            CREATE FUNCTION wrapped() RETURNS text LANGUAGE plpgsql SET search_path = {path}
            AS $$ BEGIN RETURN ({query}); END $$"""
    )
    return f"SELECT {db.schema}.wrapped()"


@pytest.mark.parametrize("path", ["pg_catalog, pg_temp", "''"])
def test_a_function_with_a_fixed_search_path_is_told_to_qualify(db, path):
    error = db.error(in_function(db, path, "SELECT count(*) FROM madlib.madlib_history('m')"))
    assert "The search_path of this call is: " in error.message_detail
    assert f"'{db.schema}.m'" in error.message_hint
    assert db.value(in_function(db, path, f"SELECT count(*) FROM madlib.madlib_history('{db.schema}.m')")) == "2"

    error = db.error(in_function(db, path, f"SELECT madlib.madlib_fit('{db.schema}.points', 'fresh', 'side')"))
    assert (error.sqlstate, "search_path" in error.message_detail) == ("3F000", True)
    assert error.message_hint == "Qualify the name with a schema, such as 'public.fresh'."


def test_a_functions_search_path_finds_the_model_on_every_site(db):
    query = "SELECT max(madlib.madlib_predict('m', p)) FROM points p"
    expected = db.value(query)
    call = in_function(db, db.schema, query)
    db.run("BEGIN; SET LOCAL search_path = pg_catalog")
    assert db.value(call) == expected


@pytest.mark.postgres_only("segments keep the connection's search_path")
def test_a_source_whose_function_needs_a_search_path_is_told_to_give_it_one(db):
    db.run(
        """CREATE FUNCTION same(x float8) RETURNS float8 LANGUAGE plpgsql AS 'BEGIN RETURN x; END';
           CREATE FUNCTION outer_same(x float8) RETURNS float8 LANGUAGE plpgsql AS 'BEGIN RETURN same(x); END';
           CREATE VIEW derived AS SELECT outer_same(x) AS x, colour, side FROM points"""
    )
    evaluation = "SELECT * FROM madlib_evaluate('m', %s)"
    error = db.error(evaluation, ["derived"])
    assert (error.sqlstate, "ALTER FUNCTION ... SET search_path" in error.message_hint) == ("42883", True)
    db.run(f"ALTER FUNCTION outer_same(float8) SET search_path = {db.schema}")
    assert dict(db.rows(evaluation, ["derived"])) == pytest.approx(dict(db.rows(evaluation, ["points"])))


def test_json_that_is_nested_too_deeply_is_refused(db):
    deep = "[" * 3000 + "]" * 3000
    error = db.error(
        "SELECT madlib_fit('SELECT 1 AS x, 2 AS y', 'deep', 'y', architecture := '[]', inputs := %s)", [deep]
    )
    assert error.sqlstate == "54000" and "nested too deeply" in error.message_primary
