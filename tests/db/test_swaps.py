"""While one model takes another's place, a reader gets the old one or the new one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import small_model
from tests.support.watching import is_waiting_for_a_lock, wait_until

SWAPS = {
    "two renames": "SELECT madlib_rename('live', 'retired'); SELECT madlib_rename('next', 'live')",
    "a rename and a copy": "SELECT madlib_rename('live', 'retired'); SELECT madlib_copy('next', 'live')",
    "a drop and a copy": "SELECT madlib_drop('live'); SELECT madlib_copy('next', 'live')",
}
READERS = {
    "row": "SELECT DISTINCT madlib_predict('live', p) FROM points p",
    "score": "SELECT DISTINCT prediction FROM madlib_score('live', 'points', 'id')",
    "table": "SELECT madlib_predict_table('live', 'points', 'answers', 'id', replace := true); "
    "SELECT DISTINCT prediction FROM answers",
}


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    small_model.create_points(db)
    db.run("SELECT madlib_fit('points', 'm', 'side', epochs := 1, architecture := '[]')")


@pytest.fixture(autouse=True)
def _live_and_next(db, _model):
    for name in "live", "next", "retired":
        db.run("SELECT madlib_drop(%s, if_exists := true)", [name])
    for name, label in ("live", "old"), ("next", "new"):
        db.run("SELECT madlib_copy('m', %s)", [name])
        db.run(f"UPDATE {name} SET fit_id = '{label}'; DROP TABLE {name}_summary, {name}_state")
        small_model.relabel(db, name, label)


@pytest.mark.parametrize("has_read_before", [False, True])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("swap", SWAPS)
def test_a_reader_that_waits_for_the_swap(db, connect, swap, reader, has_read_before):
    swapper = connect()
    if has_read_before:
        assert db.column(READERS[reader]) == ["old"]
    swapper.run(f"BEGIN; {SWAPS[swap]}")
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(db.column, READERS[reader])
        try:
            wait_until(lambda: is_waiting_for_a_lock(swapper, db) or answers.done())
        finally:
            swapper.run("COMMIT")
        assert answers.result() in (["old"], ["new"])
    assert db.column(READERS[reader]) == ["new"]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("swap", SWAPS)
def test_an_older_snapshot_reads_the_old_model_for_as_long_as_it_exists(db, connect, swap, reader):
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM points")
    connect().run(SWAPS[swap])
    if "drop" in swap:
        assert db.error(READERS[reader]).sqlstate == "40001"
    else:
        assert db.column(READERS[reader]) == ["old"]


def test_readers_beside_a_stream_of_copies(db, connect):
    copier = connect()
    copier.run("SELECT madlib_copy('live', 'retired')")

    def copy_to_and_fro():
        for name in ["next", "retired"] * 10:
            copier.run("SELECT madlib_copy(%s, 'live', replace := true)", [name])

    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(copy_to_and_fro)
        while not copying.done():
            for reader in READERS.values():
                assert db.column(reader) in (["old"], ["new"])
        copying.result()
