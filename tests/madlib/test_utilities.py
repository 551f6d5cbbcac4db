"""What MADlib's tutorials call beside deep learning: version, train_test_split and cols2vec."""

from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest

from pgkeras import __version__
from tests.support import fits
from tests.support.database import Database
from tests.support.madlib import columns as columns_of
from tests.support.server import scratch_database

KINDS = {"a": 50, "b": 33, None: 17}


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    kinds = [kind for kind, count in KINDS.items() for _ in range(count)]
    rows = [(n, kind, n / 4, n % 2 == 0, [n, 1], "{}") for n, kind in enumerate(kinds)]
    fits.load(db, "days", 'id integer, "Kind" text, heat float8, windy boolean, pair real[], note json', rows)
    db.run("CREATE VIEW no_days AS TABLE days LIMIT 0; CREATE VIEW marked AS SELECT 1 AS split, 2 AS feature_vector")
    db.run("CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES")


@pytest.fixture(autouse=True)
def _no_outputs(db):
    db.run("DROP TABLE IF EXISTS made, made_train, made_test, made_summary")


def split(db, *arguments, source="days", seed=0):
    db.run("DROP TABLE IF EXISTS made; SELECT setseed(%s)", [seed])
    db.run(f"SELECT train_test_split(%s, 'made'{', %s' * len(arguments)})", [source, *arguments])


def test_a_split_into_two_tables(db):
    split(db, 0.8, None, None, None, None, True)
    train, test = (db.column(f"SELECT id FROM made_{each}") for each in ("train", "test"))
    assert len(test) == 20 and sorted(train + test) == list(range(100))
    assert 25 < sum(test) / 20 < 75
    assert columns_of(db, "made_train") == columns_of(db, "made_test") == columns_of(db, "days")
    assert "made" not in fits.relations(db)


def test_the_seed_and_the_rows_fix_a_split(db):
    db.run("CREATE VIEW backwards AS SELECT * FROM days ORDER BY id DESC")
    tested = []
    for source, seed in ("days", 0), ("backwards", 0), ("days", 0.5):
        split(db, 0.6, 0.1, source=source, seed=seed)
        assert dict(db.rows("SELECT split, count(DISTINCT id) FROM made GROUP BY 1")) == {1: 60, 0: 10}
        tested.append(db.column("SELECT id FROM made WHERE split = 0 ORDER BY id"))
    assert tested[0] == tested[1] != tested[2]


def test_each_stratum_is_split_alone(db):
    split(db, 0.7, None, '"Kind"', "id, heat")
    assert columns_of(db, "made") == "Kind text, id integer, heat float8, split integer"
    assert Counter(db.column('SELECT "Kind" FROM made')) == KINDS
    tested = Counter(db.column('SELECT "Kind" FROM made WHERE split = 0'))
    assert tested in ({"a": 15, "b": 10, None: 5}, {"a": 15, "b": 9, None: 6})


@pytest.mark.parametrize("with_replacement", [False, True])
@pytest.mark.parametrize("strata", ["id", '"Kind", windy', "windy, WINDY"])
def test_the_proportions_hold_whatever_the_strata(db, strata, with_replacement):
    for train, test in (90, 10), (33, 21):
        split(db, train / 100, test / 100, strata, None, with_replacement)
        assert dict(db.rows("SELECT split, count(*) FROM made GROUP BY 1")) == {1: train, 0: test}


def test_equal_rows_do_not_stay_together(db):
    split(db, 0.5, None, None, "windy")
    assert all(10 < count < 40 for count in db.column("SELECT count(*) FROM made GROUP BY windy, split"))


def test_a_split_with_replacement(db):
    split(db, 0.5, 0.5, '"Kind"', "*", True)
    assert Counter(db.column('SELECT "Kind" FROM made')) == KINDS
    tested = Counter(db.column('SELECT "Kind" FROM made WHERE split = 0'))
    assert tested in ({"a": 25, "b": 17, None: 8}, {"a": 25, "b": 16, None: 9})
    assert 50 < db.value("SELECT count(DISTINCT id) FROM made") < 76
    assert db.value("SELECT count(*) FROM made JOIN days USING (id, heat, windy)") == 100


@pytest.mark.parametrize(
    ("arguments", "columns", "first", "names"),
    [
        (["heat, id"], "feature_vector float8[]", ([0.25, 1],), ["heat", "id"]),
        (["windy, heat"], "feature_vector float8[]", ([0, 0.25],), ["windy", "heat"]),
        (["id::boolean, heat::real"], "feature_vector real[]", ([1, 0.25],), ["id::boolean", "heat::real"]),
        (
            ["*", "id, heat, pair, note", "id, PAIR"],
            "id integer, pair real[], feature_vector text[]",
            (1, [1, 1], ["a", "false"]),
            ['"Kind"', "windy"],
        ),
        (
            ["windy::INT, pair, heat::numeric(4, 1)", "pair"],
            "feature_vector numeric[]",
            ([0, Decimal("0.3")],),
            ["windy::INT", "heat::numeric(4, 1)"],
        ),
    ],
)
def test_cols2vec(db, arguments, columns, first, names):
    db.run("CREATE OR REPLACE VIEW one_day AS SELECT * FROM days WHERE id = 1")
    db.run(f"SELECT cols2vec('one_day', 'made'{', %s' * len(arguments)})", arguments)
    assert (columns_of(db, "made"), db.rows("TABLE made")) == (columns, [first])
    assert db.rows("TABLE made_summary") == [("one_day", arguments[0], [*arguments, "None"][1], names)]


@pytest.mark.parametrize("sql_type", ["char", "bit"])
def test_cols2vec_keeps_values_of_a_fixed_length(db, sql_type):
    db.run(f"CREATE VIEW of_{sql_type} AS SELECT '10'::{sql_type}(2) AS a, '011'::{sql_type}(3) AS b")
    db.run(f"SELECT cols2vec('of_{sql_type}', 'made', '*')")
    assert db.value("SELECT feature_vector::text FROM made") == "{10,011}"


@pytest.mark.parametrize(
    ("call", "sqlstate", "words"),
    [
        ("train_test_split('days', 'made', NULL)", "22023", "train_proportion must be above 0"),
        ("train_test_split('days', 'made', 'NaN')", "22023", "train_proportion must be above 0"),
        ("train_test_split('days', 'made', 0.5, 'Infinity')", "22023", "test_proportion must be above 0"),
        ("train_test_split('days', 'made', 0.7, 0.4)", "22023", "at most 1"),
        ("train_test_split('days', 'made', 0.5, NULL, 'colour')", "42703", '"colour" does not exist'),
        ("train_test_split('days', 'days', 0.5)", "42P07", "already exists"),
        ("train_test_split('no_days', 'made', 0.5)", "22000", "no_days"),
        ("train_test_split('marked', 'made', 0.5)", "42701", '"split"'),
        ("cols2vec('days', 'made', 'id, pair')", "42804", '"pair" is an array'),
        ("""cols2vec('days', 'made', 'id, "Kind"')""", "42804", 'id is integer, and "Kind" is text. Cast'),
        ("cols2vec('days', 'made', 'windy::int::real')", "42703", '"windy::int::real" is not a column'),
        ("cols2vec('days', 'made', 'pair[1]')", "42703", "in a view"),
        ("cols2vec('days', 'made', 'windi::int')", "42703", 'Did you mean "windy"'),
        ("cols2vec('bare', 'made', '*')", "42703", "has no columns"),
        ("train_test_split('bare', 'made', 0.5)", "42703", "has no columns"),
        ("train_test_split('days', 'made', 0.5, NULL, 'id%2')", "42703", "in a view"),
        ("train_test_split('days', 'made', 0.5, NULL, 'note IS NULL')", "42703", "in a view"),
        ("train_test_split('days', 'made', 0.5, NULL, 'win dy')", "42703", 'Did you mean "windy"'),
        ("cols2vec('days', 'made', 'id', '*')", "22023", "not excluded"),
        ("cols2vec('days', 'made', 'sqrt(id * 2)')", "42703", "in a view"),
        ("cols2vec('days', 'made', 'id::int then 1')", "42601", "then"),
        ("cols2vec('no_days', 'made', 'id')", "22000", "no_days"),
        ("cols2vec('marked', 'made', 'split', NULL, '*')", "42701", '"feature_vector"'),
    ],
)
def test_mistakes_are_named(db, call, sqlstate, words):
    before = fits.relations(db)
    error = db.error(f"SELECT {call}")
    assert (
        error.sqlstate == sqlstate and words in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    )
    assert fits.relations(db) == before


def test_help(db):
    assert "separate_output_tables" in db.value("SELECT train_test_split()")
    assert "cols_to_output" in db.value("SELECT cols2vec('usage')")


def test_version_never_hides_the_servers(db):
    ours, servers = db.rows("SELECT madlib.version(), pg_catalog.version()")[0]
    assert ours.startswith("MADlib version: 2.1.0,") and ours.endswith(f"pgkeras {__version__}")
    for path in "madlib", "pg_catalog, madlib", "madlib, pg_catalog":
        db.run(f"BEGIN; SET LOCAL search_path = {path}")
        assert db.value("SELECT version()") == servers
        db.run("ROLLBACK")


@pytest.mark.parametrize("schema", ["madlib", "public"])
def test_functions_that_a_madlib_has_stay(schema):
    with scratch_database() as dsn, closing(Database(dsn, "public")) as other:
        other.run("CREATE EXTENSION IF NOT EXISTS plpython3u; CREATE SCHEMA madlib")
        for signature in "version()", "train_test_split(text, text, float8)":
            other.run(f"CREATE FUNCTION madlib.{signature} RETURNS text LANGUAGE sql AS $$ SELECT 'theirs'::text $$")
        other.run(f"CREATE EXTENSION pgkeras SCHEMA {schema}")
        assert other.rows("SELECT madlib.version(), madlib.train_test_split('a', 'b', 0.5)") == [("theirs", "theirs")]
        assert "cols_to_output" in other.value(f"SELECT {schema}.cols2vec()")
        assert other.value("SELECT count(*) FROM pg_proc WHERE proname = 'version'") == 2
