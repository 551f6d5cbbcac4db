"""madlib_importance, on a network whose right answer is known: y = 3a + b, whatever c is."""

import statistics

import pytest

ROWS = 2000


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    db.run(f"""CREATE TABLE sums AS SELECT a, b, c, 3 * a + b AS y FROM (
        SELECT i::float8 / {ROWS} AS a, sin(i) AS b, ARRAY[cos(3 * i), i % 2] AS c FROM generate_series(1, {ROWS}) i
    ) terms""")
    db.run("SELECT madlib_fit('sums', 'exact', 'y', architecture := '[]', optimizer := 'SGD(lr=0.1)', epochs := 3)")


def importance(db, source="sums", more=""):
    return db.rows(f"SELECT * FROM madlib_importance('exact', %s{more})", [source])


def assert_as_in_theory(db, rows):
    # Another row's value adds twice the term's variance to the squared error.
    a, b = db.rows("SELECT 2 * var_pop(3 * a), 2 * var_pop(b) FROM sums")[0]
    assert [name for name, _, _ in rows] == ["a", "b", "c"]
    assert [value for _, value, _ in rows] == pytest.approx([a, b, 0], rel=0.04, abs=1e-4 * (a + b) / 2)


def test_the_number_is_the_rise_in_loss_and_nothing_is_written(db):
    db.run("BEGIN READ ONLY")
    assert_as_in_theory(db, importance(db))


def test_it_depends_on_the_seed_and_not_on_the_order_of_rows(db):
    db.run("CREATE TABLE reordered AS SELECT * FROM sums ORDER BY b")
    assert importance(db, "reordered") == importance(db)
    assert importance(db, more=", seed := -1") != importance(db)


def test_sorted_rows_in_several_buffers(db):
    """Wide rows, sorted by a. Were they shuffled only among their neighbours, a would seem not to matter."""
    db.run("CREATE VIEW wide AS SELECT a, b, y, array_fill(b, ARRAY[2000]) AS c FROM sums ORDER BY a")
    db.run("CREATE TABLE widened AS SELECT * FROM exact")
    encoding, network, weights = db.rows("SELECT encoding::text, model_arch::text, model_weights FROM exact")[0]
    db.run(
        "UPDATE widened SET encoding = %s, model_arch = %s, model_weights = %s",
        [
            encoding.replace('"shape": [2]', '"shape": [2000]'),
            network.replace("[null, 4]", "[null, 2002]"),
            bytes(weights[:8]) + bytes(4 * 2000) + bytes(weights[-4:]),
        ],
    )
    assert_as_in_theory(db, db.rows("SELECT * FROM madlib_importance('widened', 'wide')"))


def test_stddev_is_over_the_repeats(db):
    (_, first, none), (_, mean, stddev) = (importance(db, more=f", repeats := {count}")[0] for count in (1, 2))
    assert none is None
    assert 0 < stddev == pytest.approx(statistics.stdev([first, 2 * mean - first]))


@pytest.mark.parametrize("repeats", ["0", "101", "NULL"])
def test_repeats_has_a_limit(db, repeats):
    error = db.error(f"SELECT * FROM madlib_importance('exact', 'sums', repeats := {repeats})")
    assert "limit of 100" in error.message_primary


@pytest.mark.parametrize(("rows", "message"), [(0, "is empty"), (1, "at least 2 rows")])
def test_too_few_rows(db, rows, message):
    db.run(f"CREATE VIEW first_{rows} AS SELECT * FROM sums LIMIT {rows}")
    assert message in db.error(f"SELECT * FROM madlib_importance('exact', 'first_{rows}')").message_primary


def test_the_columns_of_a_wide_table_share_the_rows_and_the_answer_stands(db):
    """120 columns take 40 passes, each with three of them on a third of the rows."""
    noise = ", ".join(f"sin({number} * a + b) AS noise{number}" for number in range(118))
    db.run(f"CREATE TABLE many AS SELECT a, {noise}, b, y FROM sums")
    db.run("SELECT madlib_fit('many', 'broad', 'y', architecture := '[]', epochs := 1)")
    weights = bytes(db.value("SELECT model_weights FROM exact"))
    db.run("UPDATE broad SET model_weights = %s", [weights[:4] + bytes(4 * 118) + weights[4:8] + weights[-4:]])
    rows = db.rows("SELECT * FROM madlib_importance('broad', 'many', repeats := 12)")
    exact = importance(db)
    assert [row[:2] for row in rows[:2]] == [(name, pytest.approx(value, rel=0.05)) for name, value, _ in exact[:2]]
    assert {value for _, value, _ in rows[2:]} == {0}
