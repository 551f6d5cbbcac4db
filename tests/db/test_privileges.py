"""An ordinary role trains on what it can read and nothing else, whatever its names, settings and search_path."""

import pytest

from tests.support import small_model
from tests.support.roles import acting_as, ordinary_role
from tests.support.small_model import FIT, PREDICT, outputs


@pytest.fixture(scope="module")
def role(db):
    small_model.create_points(db)
    small_model.create_points(db, name="secrets")
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON points TO {role}")
        with acting_as(db, role):
            db.run(FIT)
        yield role


@pytest.fixture
def analyst(db, role):
    with acting_as(db, role):
        yield db
        db.run("ROLLBACK; RESET ALL")
    db.use_schema(db.schema)


def test_one_grant_is_enough(analyst, role):
    owners = analyst.column(
        "SELECT tableowner FROM pg_tables WHERE schemaname = current_schema AND tablename LIKE 'm%'"
    )
    assert owners == [role] * 3
    assert len(outputs(analyst)) == 10
    assert analyst.rows("SELECT * FROM madlib_evaluate('m', 'points')")
    assert analyst.rows("SELECT * FROM madlib_history('m')")
    analyst.run("BEGIN")
    assert analyst.value("SELECT madlib_predict_table('m', 'points', 'answers', 'id')") == 120


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT madlib_fit('secrets', 'stolen', 'side')",
        "SELECT madlib_fit('pg_authid', 'stolen', 'rolsuper')",
        "SELECT madlib_fit('points', 'stolen', 'side', validation_table := 'secrets', epochs := 1)",
        "SELECT madlib_fit('points', 'madlib.stolen', 'side')",
        "SELECT madlib_evaluate('m', 'secrets')",
        "SELECT madlib_predict_table('m', 'secrets', 'stolen', 'id')",
        "SELECT madlib_predict_table('m', 'points', 'madlib.stolen', 'id')",
    ],
)
def test_a_table_that_it_cannot_read_or_create_is_refused(analyst, sql):
    before = small_model.contents(analyst)
    assert analyst.error(sql).sqlstate == "42501"
    assert small_model.contents(analyst) == before


def test_another_role_s_model_can_be_neither_read_nor_replaced(db, role):
    with ordinary_role(db) as stranger:
        db.run(f"GRANT SELECT ON points TO {stranger}")
        with acting_as(db, stranger):
            for sql in PREDICT.format("m"), "SELECT madlib_history('m')", "SELECT madlib_evaluate('m', 'points')":
                assert db.error(sql).sqlstate == "42501"
        db.run(f"GRANT SELECT ON m, m_summary, m_state TO {stranger}")
        with acting_as(db, stranger):
            assert len(outputs(db)) == 10
            for mode in "replace", "warm_start":
                assert db.error(FIT.replace("replace", mode)).sqlstate == "42501"


def test_without_temp_a_role_predicts_and_evaluates_but_cannot_fit(db, role):
    database = db.quote(db.value("SELECT current_database()"))
    db.run(f"BEGIN; REVOKE TEMP ON DATABASE {database} FROM PUBLIC; SET LOCAL ROLE {role}")
    assert len(outputs(db)) == 10
    assert db.rows("SELECT * FROM madlib_evaluate('m', 'points')")
    assert db.error(FIT).sqlstate == "42501"


def test_column_grants_apply(db, role):
    db.run(f"BEGIN; GRANT SELECT (x, side) ON secrets TO {role}; SET LOCAL ROLE {role}")
    assert db.value("SELECT madlib_fit('secrets', 'partial', 'side', epochs := 1)")["features"] == ["x"]
    assert db.value("SELECT count(madlib_predict('partial', s)) FROM (SELECT x FROM secrets) s") == 120
    for sql in (
        "SELECT madlib_predict('partial', s) FROM secrets s",
        "SELECT madlib_fit('secrets', 'stolen', 'side', features := '{x,colour}')",
        "SELECT madlib_fit('secrets', 'stolen', 'colour')",
        "SELECT madlib_predict_table('partial', 'secrets', 'stolen', 'colour')",
    ):
        db.run("SAVEPOINT here")
        assert db.error(sql).sqlstate == "42501"
        db.run("ROLLBACK TO here")


@pytest.mark.postgres_only("Greenplum 6 has no row security")
def test_row_security_applies(db, role):
    db.run(
        f"""BEGIN; GRANT SELECT ON secrets TO {role}; ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
            CREATE POLICY no_blue ON secrets USING (colour <> 'blue'); SET LOCAL ROLE {role}"""
    )
    assert db.value("SELECT madlib_fit('secrets', 'partial', 'side', epochs := 1)")["rows"] == 80
    assert "blue" not in db.value("SELECT m::text || s::text FROM partial m, partial_summary s")
    assert db.value("SELECT madlib_predict_table('partial', 'secrets', 'answers', 'id')") == 80


def test_every_function_runs_as_its_caller_and_only_wrappers_see_the_search_path(db):
    functions = db.dicts(
        """SELECT proname, prosecdef, lanname, prosrc, proconfig FROM pg_proc p JOIN pg_language l ON l.oid = prolang
           WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'madlib')"""
    )
    assert len(functions) > 20
    assert [each["proname"] for each in functions if each["prosecdef"]] == []
    fixed = "search_path=pg_catalog, pg_temp"
    procedural = [each for each in functions if each["lanname"] not in ("sql", "internal")]
    unfixed = [each for each in procedural if fixed not in (each["proconfig"] or [])]
    assert [each["proname"] for each in unfixed if "outcome := madlib._pgkeras_" not in each["prosrc"]] == []


def test_nothing_on_the_search_path_can_stand_in_for_the_catalogue(analyst):
    """Decoys come before pg_catalog, and each fails if it is used."""
    expected = outputs(analyst), analyst.rows("SELECT * FROM madlib_evaluate('m', 'points')")
    analyst.run("BEGIN")
    for signature, result in {
        "current_schemas(boolean)": "name[]",
        "version()": "text",
        "md5(bytea)": "text",
        "float8send(float8)": "bytea",
        "to_json(anyelement)": "json",
        "json_build_array(text, text)": "json",
        "_pgkeras_json(anyelement)": "text",
        "_pgkeras_raise(text)": "boolean",
        "decoy(bytea, bytea)": "bytea",
    }.items():
        analyst.run(f"CREATE FUNCTION {signature} RETURNS {result} LANGUAGE plpgsql AS 'BEGIN RAISE ''decoy''; END'")
    analyst.run("CREATE OPERATOR || (PROCEDURE = decoy, LEFTARG = bytea, RIGHTARG = bytea)")
    for name in "pg_class", "pg_attribute", "pg_settings", "text", "json", "jsonb", "float8", "bytea":
        analyst.run(f"CREATE TEMP TABLE {name} (decoy int); CREATE TABLE {name} (decoy int)")
    analyst.run(f"SET LOCAL search_path = {analyst.schema}, pg_temp, madlib, pg_catalog")
    analyst.run(FIT)
    assert (outputs(analyst), analyst.rows("SELECT * FROM madlib_evaluate('m', 'points')")) == expected
    assert analyst.rows("SELECT * FROM madlib_history('m')")
    assert analyst.value("SELECT madlib_predict_proba('m', p) FROM points p WHERE id = 1").keys() == {"left", "right"}
    assert analyst.value("SELECT madlib_predict_table('m', 'points', 'answers', 'id')") == 120


def test_no_setting_changes_the_worker_or_the_model(analyst):
    expected = outputs(analyst)
    analyst.run(
        """BEGIN; SET pgkeras.worker_python = '/nonexistent'; SET pgkeras.max_workers = 0;
           SET standard_conforming_strings = off; SET array_nulls = off; SET transform_null_equals = on;
           SET bytea_output = escape; SET quote_all_identifiers = on; SET backslash_quote = off;
           SET enable_sort = off; SET work_mem = '64kB'"""
    )
    analyst.run(FIT)
    assert outputs(analyst) == expected


def test_odd_names_and_labels_stay_text(analyst):
    db = analyst
    names = ['a "b" C', "it's; --", "100% %s {} {0}", "$1 $$ \\", "é.ü" + "x" * 58]
    labels = ["'); DROP TABLE points; --", "\\'", '$1 %s {"a"}', "NULL"]
    source, model, output, target = "So\"ur'ce %s $1", "Mo\"d'él {} $1 %s " + "m" * 37, "é" * 31 + "!", "Tar\"g'et $2"
    columns = ", ".join(f"{db.quote(name)} text" for name in [*names, target])
    db.run(f'BEGIN; CREATE TABLE {db.quote(source)} ("I\'d" int PRIMARY KEY, {columns})')
    with db.connection.cursor() as cursor:
        rows = ", ".join(cursor.mogrify("%s", [(i, *[labels[i % 4]] * 6)]).decode() for i in range(40))
    db.run(f"INSERT INTO {db.quote(source)} VALUES {rows}")
    assert len(model.encode()) == 63 - len("_summary")
    source, model, output = map(db.quote, (source, model, output))

    assert db.value("SELECT madlib_fit(%s, %s, %s, epochs := 60)", [source, model, target])["features"] == names
    assert dict(db.rows("SELECT * FROM madlib_evaluate(%s, %s)", [model, source]))["accuracy"] == 1
    db.run("SELECT madlib_predict_table(%s, %s, %s, %s)", [model, source, output, "I'd"])
    assert db.column(f'SELECT prediction FROM {output} ORDER BY "I\'d"') == labels * 10
    by_row = f'SELECT madlib_predict(%s, s) FROM {source.replace("%", "%%")} s ORDER BY "I\'d"'
    assert db.column(by_row, [model]) == labels * 10


@pytest.mark.parametrize(
    "name", ["points; DROP TABLE m", "points WHERE true", "(SELECT 1) x", "a.b.c.d", '"', "", "points'--", "x" * 9999]
)
def test_a_name_is_never_sql(analyst, name):
    before = small_model.contents(analyst)
    for sql in (
        "SELECT madlib_fit(%s, 'new', 'side')",
        "SELECT madlib_fit('points', %s, 'side')",
        "SELECT madlib_fit('points', 'new', %s)",
        "SELECT madlib_fit('points', 'new', 'side', features := ARRAY[%s])",
        "SELECT madlib_predict(%s, '{}')",
        "SELECT madlib_predict_table('m', 'points', %s, 'id')",
        "SELECT madlib_predict_table('m', 'points', 'new', %s)",
    ):
        is_query = name.startswith("(SELECT") and "fit(%s" in sql  # A source may be a query, but this is no whole one.
        assert analyst.error(sql, [name]).sqlstate in (("42601",) if is_query else ("42602", "42622", "42703", "42P01"))
    assert small_model.contents(analyst) == before
