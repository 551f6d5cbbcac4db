"""Wherever Greenplum puts a call, it gives its result or a HINT with a form that works, and the connection lives."""

from contextlib import suppress

import psycopg2.errors
import pytest

from pgkeras.db import internals
from pgkeras.errors import PgKerasError
from tests.support import small_model

pytestmark = pytest.mark.greenplum_only

ROW = """'{"x": 0.9, "colour": "red"}'"""
ABOVE = {
    "limit": "SELECT {call} FROM (SELECT * FROM jobs LIMIT 1) j",
    "aggregate": "SELECT {call} FROM (SELECT max(model) AS model, max(source) AS source FROM jobs) j",
    "window": "SELECT {call}, row_number() OVER () FROM jobs",
    "segment": "SELECT {call} FROM jobs",
}
CALLS = [
    "madlib_fit(source, 'never', 'side', epochs := 1)",
    "madlib_evaluate(model, source)",
    "madlib_predict_table(model, source, 'never', 'id')",
    "madlib_confusion(model, source)",
    "madlib_drop(model)",
    "madlib_version()",
    "hyperband_schedule('never', length(source))",
]


@pytest.fixture(scope="module")
def expected(db):
    small_model.create_model(db)
    db.run("CREATE TABLE jobs AS SELECT 'm'::text AS model, 'points'::text AS source DISTRIBUTED RANDOMLY")
    db.run("CREATE VIEW named AS SELECT p.*, model FROM points p, jobs")
    return small_model.predict(db)


def assert_refused(db, query, cure):
    """On Python 3.11, it is the call after the error that would crash."""
    error = db.error(query)
    assert (error.sqlstate, cure in error.message_hint) == ("0A000", True)
    assert small_model.predict(db) in ("left", "right")


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("step", ABOVE)
def test_a_function_with_queries_of_its_own_is_told_to_loop(db, expected, step, call):
    assert_refused(db, ABOVE[step].format(call=call), "FOR r IN SELECT")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM jobs, madlib_evaluate(model, source)",
        "SELECT * FROM jobs, madlib_history('m')",
        "SELECT count(*) FROM madlib_models() UNION ALL SELECT count(*) FROM points",
        "CREATE TABLE never AS SELECT * FROM madlib_evaluate('m', 'points') DISTRIBUTED RANDOMLY",
    ],
)
def test_so_is_one_whose_rows_are_joined_or_stored(db, expected, query):
    assert_refused(db, query, "loop over them")


def test_the_loops_of_that_hint_work(db, expected):
    db.run(
        """CREATE TABLE scores (metric text, value float8) DISTRIBUTED RANDOMLY;
           DO $$ DECLARE r record; BEGIN
               FOR r IN SELECT * FROM jobs LIMIT 1 LOOP
                   PERFORM madlib_fit(r.source, 'looped', 'side', epochs := 1);
                   PERFORM madlib_predict_table('looped', r.source, 'answers', 'id');
               END LOOP;
               FOR r IN SELECT * FROM madlib_evaluate('looped', 'points') LOOP
                   INSERT INTO scores VALUES (r.metric, r.value);
               END LOOP;
           END $$"""
    )
    accuracy = db.value("SELECT avg((side = prediction)::int)::float8 FROM answers JOIN points USING (id)")
    assert db.value("SELECT value FROM scores WHERE metric = 'accuracy'") == pytest.approx(accuracy)


@pytest.mark.parametrize("function", ["madlib_predict", "madlib_predict_proba", "madlib_predict_raw"])
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT CALL(max(model), {ROW}) FROM jobs",
        "SELECT CALL(model, n) FROM (SELECT * FROM named LIMIT 5) n",
        "SELECT CALL((SELECT model FROM jobs), p) FROM (SELECT * FROM points LIMIT 5) p",
        "SELECT CALL(model, n), row_number() OVER () FROM named n",
    ],
)
def test_a_computed_model_name_on_the_coordinator_is_told_to_move(db, expected, query, function):
    assert_refused(db, query.replace("CALL", function), "OFFSET 0")


def test_the_subqueries_of_that_hint_work(db, expected):
    assert db.value(f"SELECT madlib_predict((ARRAY(SELECT max(model) FROM jobs))[1], {ROW})") == expected
    below = "SELECT id, madlib_predict(model, n) AS answer FROM named n OFFSET 0"
    constant = "SELECT id, madlib_predict('m', p) FROM (SELECT * FROM points ORDER BY id LIMIT 10) p"
    assert db.rows(f"SELECT * FROM ({below}) predicted ORDER BY id LIMIT 10") == db.rows(constant)


def test_under_a_cursor_the_coordinator_reads_a_computed_model(db, expected):
    db.run(f"BEGIN; DECLARE answers CURSOR FOR SELECT madlib_predict(max(model), {ROW}) FROM jobs")
    assert db.value("FETCH ALL FROM answers") == expected


def test_a_connections_first_call_is_refused_too(connect, expected):
    assert_refused(connect(), f"SELECT madlib_predict(max(model), {ROW}) FROM jobs", "OFFSET 0")


def test_a_source_that_predicts_on_the_coordinator_gets_the_same_hint(db, expected):
    db.run(
        f"""CREATE VIEW stacked AS SELECT x, colour, madlib_predict('{db.schema}.' || model, n) AS side
            FROM (SELECT * FROM named LIMIT 50) n"""
    )
    assert_refused(db, "SELECT * FROM madlib_evaluate('m', 'stacked')", "OFFSET 0")


def test_many_constant_models_in_one_select_list(db, expected):
    models = [f"copy_{number}" for number in range(40)]
    for model in models:
        small_model.copy_model(db, model)
        small_model.relabel(db, model, model)
    calls = ", ".join(f"madlib_predict('{model}', p)" for model in models)
    assert db.rows(f"SELECT {calls} FROM (SELECT * FROM points LIMIT 2) p") == [tuple(models)] * 2


def strike_with_timeouts(db, lengths):
    for milliseconds in lengths:
        db.run("BEGIN")
        with suppress(psycopg2.errors.QueryCanceled, psycopg2.errors.InternalError_):
            db.run(f"SET LOCAL statement_timeout = {milliseconds}")
            while True:
                db.run("SELECT count(*) FROM madlib_history('m')")
        db.run("ROLLBACK")
        db.run("SELECT 1")  # Greenplum now restores its segments' settings, which must not be cut short.


def test_timeouts_that_strike_inside_plpy_leave_the_connection_sound(connect, expected):
    """About one in four lands where plpy waits for the segments without catching errors."""
    new = connect()
    strike_with_timeouts(new, range(3, 63))
    assert small_model.predict(new) == expected


def test_many_such_timeouts_do_not_use_up_the_recursion_limit(connect, expected):
    new = connect()
    depth = """DO LANGUAGE plpython3u $$
def depth():
    try:
        return 1 + depth()
    except RecursionError:
        return 0
plpy.warning(depth())
$$"""
    small_model.predict(new)
    new.run(depth)
    before = int(new.notices.pop().split()[1])
    strike_with_timeouts(new, [*range(2, 22)] * 5)
    new.run(depth)
    assert int(new.notices.pop().split()[1]) >= before - 1  # The call of plpy that was last cut short still counts.


@pytest.mark.parametrize("source", ["points", "(SELECT * FROM points LIMIT 7)"])
def test_a_block_predicts_with_the_model_that_it_has_just_written(db, expected, source):
    db.run("BEGIN; CREATE TABLE said (answer text) DISTRIBUTED RANDOMLY")
    small_model.copy_model(db, "other")
    small_model.relabel(db, "other", "other")
    say = f"SELECT max(madlib_predict('fresh', p)) INTO answer FROM {source} p; INSERT INTO said VALUES (answer)"
    db.run(
        f"""DO $$ DECLARE answer text; BEGIN
                PERFORM madlib_fit('points', 'fresh', 'side', epochs := 1); {say};
                PERFORM madlib_copy('other', 'fresh', replace := true); {say};
            END $$"""
    )
    assert sorted(db.column("SELECT answer = 'other' FROM said")) == [False, True]


@pytest.mark.parametrize("call", ["madlib_predict('absent', p)", "madlib_embed('absent', colour)::text"])
def test_a_missing_model_matters_only_in_a_branch_that_is_reached(db, expected, call):
    query = f"SELECT DISTINCT CASE WHEN id > %s THEN {call} END FROM points p"
    assert db.column(query, [1000]) == [None]
    assert db.error(query, [100]).sqlstate == "42P01"


@pytest.mark.parametrize(
    "call",
    [
        "madlib_score('m', 'points', 'id') s WHERE s.id = p.id::text",
        "madlib_forecast('m', 'points') f WHERE f.step = p.id",
    ],
)
def test_a_correlated_subquery_is_told_what_works(db, expected, call):
    assert_refused(db, f"SELECT (SELECT count(*) FROM {call}) FROM points p", "madlib_predict_table")


def test_a_build_that_hides_a_symbol_is_refused_by_name():
    with pytest.raises(PgKerasError, match="does not export the symbol open_dispatcher_handles"):
        internals.address_of("open_dispatcher_handles")  # This process is no Greenplum.
