"""Every function that writes is aimed at tables that are not its to empty, and at its own in awkward states."""

import subprocess

import psycopg2
import pytest

from tests.support import calls
from tests.support.roles import ordinary_role
from tests.support.server import server_bin

WRITERS = [*calls.REPLACERS, *calls.CREATORS, *calls.REMOVERS]
replacers = pytest.mark.parametrize("call", calls.REPLACERS, ids=calls.name_of)
SUFFIXES = ("", "_summary", "_state", "_info")

# Each has some of the columns by which a table of pgkeras could be guessed.
USERS_TABLES = [
    "SELECT 'precious'::text AS note",
    "SELECT date '2030-01-01' AS at, 5::float8 AS forecast",
    "SELECT 1 AS id, 'left'::text AS prediction",
    "SELECT 1 AS id, '{1, 2}'::real[] AS embedding",
    """SELECT '{}'::jsonb AS series, date '2030-01-01' AS at, 1 AS step, 1::float8 AS forecast,
              0::float8 AS lower, 2::float8 AS upper""",
    "SELECT 'xgboost'::text AS model, 't'::text AS source_table, 'risk'::text AS approved_by",
    "SELECT 'v1'::text AS version, ''::bytea AS model_weights, '{}'::json AS model_arch",
    "SELECT 1 AS mst_key, 1 AS model_id, 'mine'::text AS note",
    "SELECT * FROM m UNION ALL SELECT * FROM amount",
    "SELECT * FROM m_summary UNION ALL SELECT * FROM amount_summary",
]


@pytest.fixture(scope="module", autouse=True)
def _inputs(db):
    calls.prepare(db)
    db.run("CREATE SCHEMA made")
    for call in calls.REPLACERS:
        db.run(refresh(call))
    yield
    db.run("DROP SCHEMA outputs, made CASCADE")


def table_name(call):
    return calls.name_of(call) + ("_by_group" if "group_by" in call else "")


def own_table(call):
    return f"made.{table_name(call)}"


def refresh(call, table=None):
    return f"SELECT {calls.aimed(call, repr(table or own_table(call)))}"


def contents(db, table):
    return db.column(f"SELECT md5(t::text) FROM {table} t ORDER BY 1")


def count(db, table):
    return db.value(f"SELECT count(*) FROM {table}")


def attempt(db, sql):
    """Inside a transaction. The error, or None."""
    db.run("SAVEPOINT attempt")
    try:
        db.run(sql)
    except psycopg2.Error as error:
        db.run("ROLLBACK TO attempt")
        assert error.pgcode != "XX000", error
        return error.diag
    return None


def test_every_function_that_writes_is_listed(db):
    readers = calls.functions_called(db, calls.READERS)
    writers = calls.functions_called(db, [calls.aimed(call, "'t'") for call in WRITERS])
    assert writers == calls.public_functions(db) - readers
    may_replace = calls.public_functions(db, "'replace' = ANY(proargnames)")
    assert calls.functions_called(db, [calls.aimed(call, "'t'") for call in calls.REPLACERS]) == may_replace


@pytest.fixture(scope="module")
def users_tables(db):
    db.run("CREATE SCHEMA mine")
    tables = {}
    for number, query in enumerate(USERS_TABLES):
        for name in f"t{number}", *(f"beside{number}{suffix}" for suffix in SUFFIXES[1:]):
            db.run(f"CREATE TABLE mine.{name} AS SELECT * FROM ({query}) q {by_first_column(db, query)}")
            tables[f"mine.{name}"] = contents(db, f"mine.{name}")
    yield tables
    db.run("DROP SCHEMA mine CASCADE")


def by_first_column(db, query):
    return f"DISTRIBUTED BY ({next(iter(db.dicts(query)[0]))})" if db.is_greenplum else ""


@pytest.mark.parametrize("call", WRITERS, ids=calls.name_of)
def test_a_users_table_keeps_its_rows(db, users_tables, call):
    has_companions = calls.REPLACERS.get(call) == "model" or any(
        word in calls.name_of(call) for word in ("_fit", "automl", "rename", "drop", "preprocessor", "_model_")
    )
    db.run("BEGIN")
    for number in range(len(USERS_TABLES)):
        assert attempt(db, refresh(call, f"mine.t{number}")), USERS_TABLES[number]
        if has_companions:
            attempt(db, refresh(call, f"mine.beside{number}"))
    assert {table: contents(db, table) for table in users_tables} == users_tables


def test_dropping_renaming_or_copying_over_a_model_spares_a_namesake_of_its_companion(db):
    db.run(f"BEGIN; SELECT madlib_copy('m', 'live'); CREATE TABLE live_info AS {USERS_TABLES[7]}")
    db.run("SELECT madlib_copy('amount', 'live', replace := true), madlib_rename(madlib_rename('live', 'old'), 'live')")
    assert len(db.value("SELECT madlib_drop('live')")) == 3
    assert count(db, "live_info") == 1


@replacers
def test_replace_writes_in_the_first_schema_of_the_path(db, call):
    rows = count(db, own_table(call))
    db.run(f"BEGIN; DELETE FROM {own_table(call)}; SET LOCAL search_path = outputs, made, {db.schema}, madlib")
    db.run(refresh(call, table_name(call)))
    assert (count(db, own_table(call)), count(db, f"outputs.{table_name(call)}")) == (0, rows)


@replacers
def test_a_refresh_keeps_children_grants_owner_and_comment(db, call):
    table, rows = own_table(call), count(db, own_table(call))
    facts = f"SELECT oid, relowner, relacl::text, obj_description(oid) FROM pg_class WHERE oid = '{table}'::regclass"
    db.run(f"BEGIN; GRANT SELECT ON {table} TO PUBLIC; COMMENT ON TABLE {table} IS 'nightly'")
    has_child = not db.is_greenplum or calls.REPLACERS[call] == "output"  # A replicated table can have none.
    if has_child:
        db.run(f"CREATE TABLE archive () INHERITS ({table}); INSERT INTO archive SELECT * FROM {table}")
    before = db.rows(facts)
    db.run(refresh(call))
    assert (count(db, f"ONLY {table}"), db.rows(facts)) == (rows, before)
    assert not has_child or count(db, "archive") == rows


@pytest.mark.parametrize("call", [call for call in calls.REPLACERS if calls.REPLACERS[call] == "output"])
def test_a_clone_with_rows_is_the_users_until_it_is_marked(db, call):
    table = own_table(call)
    db.run(f"BEGIN; CREATE TABLE clone (LIKE {table} INCLUDING CONSTRAINTS); INSERT INTO clone SELECT * FROM {table}")
    error = attempt(db, refresh(call, "clone"))
    assert error.sqlstate == "42809"
    db.run(error.message_hint.partition("first: ")[2])
    db.run(refresh(call, "clone"))


@replacers
@pytest.mark.postgres_only("Greenplum 6 does not enforce foreign keys")
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_a_foreign_key_carries_no_delete_to_a_users_rows(db, call, action):
    table = own_table(call)
    key = {"model": "fit_id", "encoder": "part"}.get(calls.REPLACERS[call], "step" if "forecast" in call else "id")
    db.run(
        f"""BEGIN; ALTER TABLE {table} ADD UNIQUE ({key}); CREATE TABLE reviews AS SELECT {key} FROM {table};
            ALTER TABLE reviews ADD FOREIGN KEY ({key}) REFERENCES {table} ({key}) ON DELETE {action}"""
    )
    error = attempt(db, refresh(call))
    assert (error.sqlstate, "reviews" in error.message_detail) == ("55000", True)


@pytest.mark.postgres_only("Greenplum 6 does not enforce foreign keys")
def test_the_key_of_that_hint_lets_the_refresh_through(db):
    call = next(call for call in calls.REPLACERS if "predict_table" in call)
    db.run(
        f"""BEGIN; ALTER TABLE {own_table(call)} ADD UNIQUE (id); CREATE TABLE reviews AS SELECT 1 AS id;
            ALTER TABLE reviews ADD FOREIGN KEY (id) REFERENCES {own_table(call)} (id)
            ON DELETE NO ACTION DEFERRABLE INITIALLY DEFERRED; {refresh(call)}; SET CONSTRAINTS ALL IMMEDIATE"""
    )
    assert count(db, f"reviews JOIN {own_table(call)} USING (id)") == 1


@pytest.mark.postgres_only("Greenplum 6 has no row security")
@pytest.mark.parametrize(
    "call", [call for call, kind in calls.REPLACERS.items() if kind != "encoder"], ids=calls.name_of
)
def test_row_security_doubles_no_rows(db, call):
    table = own_table(call)
    with ordinary_role(db) as role:
        db.run(
            f"""BEGIN; GRANT ALL ON SCHEMA made TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA made TO {role};
                GRANT SELECT ON ALL TABLES IN SCHEMA {db.schema} TO {role};
                ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
                CREATE POLICY reads ON {table} FOR SELECT USING (true);
                CREATE POLICY adds ON {table} FOR INSERT WITH CHECK (true); SET LOCAL ROLE {role}"""
        )
        assert "row security" in attempt(db, refresh(call)).message_detail


@replacers
def test_a_rule_that_keeps_rows_doubles_none(db, call):
    db.run(f"BEGIN; CREATE RULE keep AS ON DELETE TO {own_table(call)} DO INSTEAD NOTHING")
    assert "would be doubled" in attempt(db, refresh(call)).message_detail


@replacers
@pytest.mark.parametrize("was_empty", [False, True])
def test_two_snapshots_double_no_rows(db, connect, call, was_empty):
    table, rows, other = own_table(call), count(db, own_table(call)), connect()
    other.run(f"CREATE TEMP TABLE saved AS SELECT * FROM {table}")
    if was_empty:
        db.run(f"DELETE FROM {table}")
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM points")
    other.run(f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM saved")
    error = attempt(db, refresh(call))
    db.run("COMMIT")
    assert (error and error.sqlstate, count(db, table)) == (None if was_empty else "40001", rows)


@pytest.mark.parametrize("call", WRITERS, ids=calls.name_of)
@pytest.mark.postgres_only("a trigger on a Greenplum segment cannot write to a table")
def test_audit_triggers_with_unqualified_names_fire(db, call):
    note = "BEGIN INSERT INTO audit VALUES (%s); %s END"
    db.run(
        f"""BEGIN; CREATE TABLE audit (what text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS '{note % ("TG_OP", "RETURN NULL;")}';
            CREATE FUNCTION note_ddl() RETURNS event_trigger LANGUAGE plpgsql AS '{note % ("TG_TAG", "")}'"""
    )
    out = calls.REMOVERS.get(call, calls.NEW)
    if call in calls.REPLACERS:
        out = repr(own_table(call))
        for table in db.column("SELECT 'made.' || tablename FROM pg_tables WHERE schemaname = 'made'"):
            db.run(f"CREATE TRIGGER note AFTER INSERT OR DELETE ON {table} FOR EACH ROW EXECUTE PROCEDURE note()")
    db.run("CREATE EVENT TRIGGER note_ddl ON ddl_command_end EXECUTE PROCEDURE note_ddl()")
    db.run(f"SELECT {calls.aimed(call, out)}")
    expected = {"INSERT", "DELETE"} if call in calls.REPLACERS else {"CREATE TABLE"}
    assert expected <= set(db.column("SELECT what FROM audit"))


@pytest.mark.parametrize("call", calls.REMOVERS, ids=calls.name_of)
@pytest.mark.parametrize("change", ["swapped", "written"])
def test_nothing_committed_after_the_snapshot_is_dropped(db, connect, call, change):
    name, other = db.value(f"SELECT {calls.aimed(calls.REMOVERS[call], '')}"), connect()
    table = name + "_checkpoint" * ("discard" in call)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM points")
    if change == "swapped":
        other.run(f"ALTER TABLE {table} RENAME TO {table.split('.')[1]}_old; CREATE TABLE {table} AS {USERS_TABLES[0]}")
    elif "madlib_drop" in call:
        other.run(f"SELECT madlib_copy('amount', '{table}', replace := true)")
    elif "discard" in call:
        other.run(f"DELETE FROM {table}; INSERT INTO {table} VALUES ('header', 0, '')")
    elif "keras" in call:
        other.run(f"SELECT load_keras_model('{table}', network())")
    else:
        other.run(f"INSERT INTO {table} (name, object) VALUES ('another', pickled())")
    attempt(db, refresh(call, name))
    db.run("COMMIT")
    assert count(db, table) == 1


@pytest.mark.parametrize("damage", ["DELETE FROM next", "UPDATE next SET model_weights = substr(model_weights, 5)"])
def test_a_model_that_cannot_predict_replaces_none(db, damage):
    db.run(f"BEGIN; SELECT madlib_copy('m', 'next'); {damage}")
    assert "damaged" in attempt(db, "SELECT madlib_copy('next', 'amount', replace := true)").message_primary


def test_a_model_takes_any_layout_in_place_and_keeps_a_users_columns(db):
    db.run("BEGIN; SELECT madlib_keras_fit_multiple_model('packed', 'search', 'choices', 1), madlib_copy('m', 'live')")
    db.run("ALTER TABLE live ADD approved_by text; ALTER TABLE live_summary ADD remark text")
    identity = "SELECT 'live'::regclass::oid, 'live_summary'::regclass::oid"
    before = db.rows(identity)
    for model, row in ("keras_model", "[1, 2]"), ("search", "[1, 2]"), ("m", '{"x": 1, "colour": "red"}'):
        db.run("SELECT madlib_copy(%s, 'live', replace := true)", [model])
        for suffix, added in ("", "approved_by"), ("_summary", "remark"):
            assert set(db.dicts(f"TABLE live{suffix}")[0]) == {*db.dicts(f"TABLE {model}{suffix}")[0], added}
        answers = "SELECT madlib_predict_raw(%s, %s::text || left(side, 0)) FROM points LIMIT 1"
        assert db.value(answers, ["live", row]) == db.value(answers, [model, row])
    assert db.rows(identity) == before


def test_a_source_that_reads_the_output_through_a_function_is_scored_first(db):
    db.run(
        f"""BEGIN; SELECT madlib_predict_table('m', 'points', 'o', 'id', keep := '{{x, colour}}');
            CREATE FUNCTION ids() RETURNS int[] LANGUAGE sql STABLE AS 'SELECT array_agg(id) FROM {db.schema}.o';
            CREATE VIEW again AS SELECT * FROM points WHERE id = ANY(ids())"""
    )
    assert (
        db.value("SELECT madlib_predict_table('m', 'again', 'o', 'id', keep := '{x, colour}', replace := true)") == 120
    )
    assert count(db, "o") == 120


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE o ADD note float8 DEFAULT 1",
        pytest.param(
            "ALTER TABLE reviews ADD FOREIGN KEY (id) REFERENCES o ON DELETE CASCADE",
            marks=pytest.mark.postgres_only("Greenplum 6 does not enforce foreign keys"),
        ),
    ],
)
def test_a_change_of_definition_after_the_snapshot_stops_a_refresh(db, connect, change):
    again = "SELECT madlib_predict_table('m', 'points', 'o', 'id', replace := true)"
    db.run(f"{again}; CREATE TABLE reviews AS SELECT 1 AS id")
    db.run("SELECT 1" if db.is_greenplum else "ALTER TABLE o ADD PRIMARY KEY (id)")
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM points")
    connect().run(change)
    error = attempt(db, again)
    db.run("COMMIT")
    reviews = count(db, "reviews")
    db.run("DROP TABLE reviews, o")
    assert (error.sqlstate, reviews) == ("40001", 1)


def test_a_partitioned_output_is_refreshed_but_not_from_its_own_partition(db):
    db.run("BEGIN")
    head = "CREATE TABLE parts (id int, prediction text, probability float8, x float8, colour text)"
    if db.is_greenplum:
        db.run(
            f"{head} DISTRIBUTED BY (id) PARTITION BY LIST (colour) (PARTITION a VALUES ('red'), DEFAULT PARTITION b)"
        )
    else:
        db.run(f"{head} PARTITION BY LIST (colour); CREATE TABLE parts_1_prt_b PARTITION OF parts DEFAULT")
    again = "SELECT madlib_predict_table('m', '{}', 'parts', 'id', keep := ARRAY['x', 'colour'], replace := true)"
    for _ in range(2):
        db.run(again.format("points"))
    assert "reads them" in attempt(db, again.format("parts_1_prt_b")).message_primary
    assert count(db, "parts") == 120


@pytest.mark.postgres_only("a replicated table can have no children")
def test_a_model_predicts_beside_a_child_table_of_earlier_models(db):
    db.run("BEGIN; CREATE TABLE earlier () INHERITS (m); INSERT INTO earlier SELECT * FROM amount")
    assert db.value("SELECT madlib_predict('m', p) FROM points p LIMIT 1") in ("left", "right")


def test_two_transactions_can_copy_one_model(db, connect):
    db.run("BEGIN; SELECT madlib_copy('m', 'outputs.one')")
    assert connect().value("SELECT madlib_copy('m', 'outputs.another')") == "outputs.another"


def test_an_empty_table_that_was_made_to_receive_the_rows_is_taken_over(db):
    db.run("BEGIN; CREATE TABLE vectors (id int PRIMARY KEY, embedding real[])")
    for _ in range(2):
        db.run("SELECT madlib_embed_table('encoder', 'points', 'vectors', 'id', 'colour', replace := true)")
    assert count(db, "vectors") == 120


@pytest.mark.parametrize("written_by", ["this release", "an earlier one"])
def test_own_tables_stay_replaceable_after_dump_and_restore(db, written_by):
    dump = subprocess.check_output([server_bin() / "pg_dump", "--schema=made", db.dsn], text=True)
    if written_by == "an earlier one":
        marks = [line for line in dump.splitlines() if "CONSTRAINT pgkeras_" in line]
        assert len(marks) >= len(calls.REPLACERS)
        for mark in set(marks):
            dump = dump.replace(mark, "REPLICA IDENTITY FULL;" if not db.is_greenplum else "SET WITHOUT CLUSTER;")
    db.run("ALTER SCHEMA made RENAME TO first_made")
    try:
        subprocess.run([server_bin() / "psql", "-Xq", "-vON_ERROR_STOP=1", db.dsn], input=dump, text=True, check=True)
        for call in calls.REPLACERS:
            is_new = table_name(call) in ("madlib_examples", "madlib_features", "madlib_fit_by_group")
            if written_by == "an earlier one" and is_new:
                continue  # No earlier release made such a table.
            rows = count(db, own_table(call))
            db.run(refresh(call))
            assert count(db, own_table(call)) == rows > 0
    finally:
        db.run("DROP SCHEMA IF EXISTS made CASCADE; ALTER SCHEMA first_made RENAME TO made")
