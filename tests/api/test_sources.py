"""The same rows make the same model, wherever they lie and however the connection is set."""

import io
import shlex
from contextlib import closing

import pytest

from tests.support import fits, server
from tests.support.database import Database
from tests.support.soak import soak_only

COLUMNS = "id integer, x float8, r real, born date, seen timestamptz, word text, y bytea"
ROWS = [
    (
        i,
        repr(i / 7),
        repr(i % 13 / 3),
        f"2021-{i % 12 + 1:02}-{i % 9 + 1:02}",
        f"2021-03-{i % 28 + 1:02} 01:30:00.25+00",
        ["é", "a\\b", "it's", "z"][i % 4],
        ["\\x00ff", "\\x5c27", "\\x"][i % 3],
    )
    for i in range(1, 61)
]
QUICK = {"epochs": 2, "architecture": []}


def outcome(db, source):
    """Everything that a model of the source holds and says, with labels in a form that no setting changes."""
    fits.fit(db, source, "outcome", "y", replace=True, **QUICK)
    label = "encode(madlib_predict('outcome', s)::bytea, 'hex')"
    output = "encode(float4send((madlib_predict_raw('outcome', s))[1]), 'hex')"
    scores = "SELECT round(value::numeric, 5) FROM madlib_evaluate('outcome', %s)"
    return {
        "weights": fits.weights(db, "outcome"),
        "encoding": db.value("SELECT encoding FROM outcome"),
        "rows": db.rows(f"SELECT {label}, {output} FROM {source} s ORDER BY id"),
        "table": fits.predicted_table(db, "outcome", source, "encode(prediction, 'hex')"),
        "scores": db.column(scores, [source]),
    }


@pytest.fixture(scope="module")
def plain(db):
    fits.load(db, "plain", COLUMNS, ROWS)
    return outcome(db, "plain")


def test_a_view_over_a_table_with_columns_of_no_use(db, plain):
    db.run("CREATE VIEW a_view AS SELECT *, circle(point(x, r), 1) AS spot FROM plain ORDER BY y")
    assert outcome(db, "a_view") == plain


def test_a_materialised_view(db, plain):
    db.run("CREATE MATERIALIZED VIEW stored AS SELECT * FROM plain")
    assert outcome(db, "stored") == plain


def test_a_temporary_table_with_a_dropped_column(db, plain):
    db.run(f"""CREATE TEMP TABLE brief ({COLUMNS.replace("r real", "gone text, r real")}); ALTER TABLE brief DROP gone;
               INSERT INTO brief SELECT * FROM plain""")
    assert outcome(db, "brief") == plain
    db.run("DROP TABLE brief")


def test_a_partitioned_table(db, plain):
    if db.is_greenplum:
        db.run(f"CREATE TABLE parted ({COLUMNS}) PARTITION BY RANGE (id) (START (0) END (80) EVERY (40))")
    else:
        db.run(f"""CREATE TABLE parted ({COLUMNS}) PARTITION BY RANGE (id);
                   CREATE TABLE late PARTITION OF parted FOR VALUES FROM (40) TO (80);
                   CREATE TABLE early PARTITION OF parted DEFAULT""")
    db.run("INSERT INTO parted SELECT * FROM plain")
    assert outcome(db, "parted") == plain


@pytest.mark.postgres_only("Greenplum 6's file_fdw cannot read from a program")
def test_a_foreign_table(db, plain):
    program = "printf '%s\\n' " + shlex.join(",".join(map(str, row)) for row in ROWS)
    db.run("BEGIN; CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
    options = "OPTIONS (program %s, format 'csv', encoding 'UTF8')"
    db.run(f"CREATE FOREIGN TABLE afar ({COLUMNS}) SERVER files {options}", [program])
    assert outcome(db, "afar") == plain


def test_a_view_that_differs_on_every_scan(db):
    db.run("""CREATE VIEW restless AS SELECT random() AS x, clock_timestamp() AS at, now() AS began,
                  'c' || floor(random() * 15) AS word, 'y' || floor(random() * 15) AS y
              FROM generate_series(1, 40) WHERE random() < 0.7""")
    fits.fit(db, "restless", "restless_model", "y", **QUICK)
    assert not fits.notices(db, "never saw")
    assert 0 <= fits.evaluate(db, "restless_model", "restless")["accuracy"] <= 1


def test_other_settings(db, plain):
    db.run("""BEGIN; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL TimeZone = 'America/St_Johns';
              SET LOCAL extra_float_digits = -4; SET LOCAL bytea_output = escape;
              SET LOCAL standard_conforming_strings = off""")
    assert outcome(db, "plain") == plain


@soak_only
def test_after_failed_fits_a_connection_gives_what_a_new_one_in_latin1_gives(db, plain):
    error = fits.refusal(db, "plain", "x", optimizer="SGD(learning_rate=1e9)", architecture=[], epochs=9)
    assert error.sqlstate == "22003" and "lower learning rate" in error.message_hint
    assert error.message_primary[:-1] == "the loss became NaN or infinite in epoch "
    db.run("SET statement_timeout = 1500")
    timed_out = db.error(*fits.fit_call("plain", "endless", "word", epochs=10**9))
    db.run("RESET statement_timeout")
    assert timed_out.sqlstate == "57014"
    assert outcome(db, "plain") == plain

    with (
        server.scratch_database("ENCODING 'LATIN1' LC_COLLATE 'C' LC_CTYPE 'C'") as dsn,
        closing(Database(dsn, "public")) as latin,
    ):
        server.create_extension(latin)
        fits.load(latin, "plain", COLUMNS, ROWS)
        assert outcome(latin, "plain") == plain
        if not latin.is_greenplum:  # Whose parser takes no Unicode escape in a name, outside UTF-8.
            latin.run(r"""CREATE TABLE "é\""" AS SELECT id, word AS "größe", word AS "'où" FROM plain""")
            fits.fit(latin, r'"é\"""', "modèle", "'où", epochs=15, **fits.LINEAR)
            words = latin.column("SELECT word FROM plain ORDER BY id")
            assert fits.predicted_table(latin, "modèle", r'"é\"""') == words


def copy_csv(db, table, columns, text):
    db.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
    with db.connection.cursor() as cursor:
        cursor.copy_expert(f"COPY {table} FROM STDIN (FORMAT csv)", io.StringIO(text))


def test_a_csv_file_sorted_by_label_gives_the_model_of_the_shuffled_one(db):
    lines = [f"{label + (i * 37 % 100) / 200},class {label}\n" for label in range(3) for i in range(100)]
    for name, text in ("by_label", lines), ("shuffled", sorted(lines, key=lambda line: line.split(",")[0][::-1])):
        copy_csv(db, name, "x float8, y text", "".join(text))
        fits.fit(db, name, f"{name}_model", "y", epochs=15, shards=3, buffer_size=40, **fits.LINEAR)
    assert fits.weights(db, "by_label_model") == fits.weights(db, "shuffled_model")
    assert fits.evaluate(db, "by_label_model", "shuffled")["accuracy"] > 0.95


def test_a_lone_row_that_makes_a_class_is_named(db):
    copy_csv(db, "loaded", "x float8, y text", "1.5,a\n2.5,b\n" * 15 + "60,Total\n")
    fits.fit(db, "loaded", "stray", "y", **QUICK)
    assert "\"y\" has classes with only one row: 'Total'" in fits.notices(db)
