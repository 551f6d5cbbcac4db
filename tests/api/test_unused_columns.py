"""A column that the model does not use changes nothing in a row's prediction."""

import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgkeras.worker.data.json_rows import _members
from tests.support import small_model
from tests.support.database import Database
from tests.support.server import create_extension, scratch_database
from tests.support.small_model import copy_model, outputs

RAW = "SELECT madlib_predict_raw('m', p) FROM {} p WHERE id <= 10 ORDER BY id"
LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 100) i)"
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.text('",:{}[]\\ a'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('",:{}[]\\ a'), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    small_model.create_model(db)


@pytest.mark.parametrize(
    "value",
    [
        """'{"x": 1e999, "colour": "}"}'::json""",
        """'"\\ud800"'::json""",
        "(repeat('[', 2000) || repeat(']', 2000))::json",
        "repeat('9', 5000)::numeric",
        LARGE,
    ],
    ids=["huge number", "half a pair", "deep", "long number", "large"],
)
def test_a_value_that_the_worker_could_not_read(db, value):
    db.run(f"BEGIN; CREATE VIEW laden AS SELECT {value} AS first, *, {value} AS last FROM points")
    assert db.column(RAW.format("laden")) == outputs(db)
    assert db.column(RAW.format("(SELECT * FROM laden OFFSET 0)")) == outputs(db)


def test_a_large_row_s_unused_columns_are_never_made_json(db):
    db.run(
        f"""BEGIN; CREATE DOMAIN needed AS text NOT NULL;
            CREATE TABLE laden AS SELECT *, {LARGE} AS essay, 'kept'::needed AS note FROM points"""
    )
    rows = db.column("SELECT convert_from(_pgkeras_json('m', p), 'UTF8')::json FROM laden p")
    assert {(row["essay"], row["note"], row["colour"] is None) for row in rows} == {(None, "kept", False)}
    assert db.column(RAW.format("laden")) == outputs(db)
    assert db.error("SELECT madlib_predict('absent', p) FROM laden p").sqlstate == "42P01"


def test_a_column_is_read_as_soon_as_the_model_uses_it(db):
    db.run(f"BEGIN; CREATE TABLE laden AS SELECT *, colour AS hue, {LARGE} AS essay FROM points")
    copy_model(db, "changing")
    sql = RAW.format("laden").replace("'m'", "'changing'")
    assert db.column(sql) == outputs(db)
    db.run("""UPDATE changing SET encoding = replace(encoding::text, '"colour"', '"hue"')::json""")
    assert db.column(sql) == outputs(db)


def test_a_used_column_that_cannot_be_read_is_named(db):
    error = db.error("""SELECT madlib_predict('m', '{"x": 1e999, "colour": "red"}')""")
    assert (error.sqlstate, '"x"' in error.message_hint) == ("22000", True)


@pytest.mark.parametrize("text", ["{", '{"x": 1, "colour": "red"} more', '{"x": 1, "colour": "red', '{"x" 1}', "x"])
def test_broken_json_is_still_refused(db, text):
    assert db.error("SELECT madlib_predict('m', %s)", [text]).message_primary == "the input is not valid JSON"


@given(st.dictionaries(st.text('",:{}[]\\ a'), DOCUMENTS, min_size=1), st.sampled_from([None, 1]))
def test_an_object_is_split_as_a_parser_would(document, indent):
    members = _members(json.dumps(document, indent=indent).encode())
    assert {name: json.loads(value) for name, value in members.items()} == document


@pytest.mark.postgres_only("Greenplum refuses SQL_ASCII")
def test_bytes_of_no_encoding_in_a_sql_ascii_database(db):
    with scratch_database("ENCODING 'SQL_ASCII' LC_CTYPE 'C' LC_COLLATE 'C'") as dsn, closing(Database(dsn)) as other:
        create_extension(other)
        other.use_schema("public")
        small_model.create_points(other)
        small_model.send_model(db, other, "m")
        other.run("CREATE TABLE laden AS SELECT *, E'caf\\351'::text AS note FROM points")
        assert other.column(RAW.format("laden")) == outputs(db)
