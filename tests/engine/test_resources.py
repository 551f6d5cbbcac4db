"""Long use of one connection costs no more memory or disk than short use. `make soak` prints the figures."""

from pathlib import Path

import pytest

from tests.support import fits, small_model
from tests.support.small_model import FIT, contents
from tests.support.soak import size, soak_only
from tests.support.watching import Processes, megabytes, require_local, shared_workers, status


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    require_local(db)
    small_model.create_model(db)


def memory(processes, shared=()):
    """Of the backend, and of its largest worker."""
    return megabytes(processes.backend), max(map(megabytes, [*processes.workers(), *shared]), default=0)


@pytest.mark.postgres_only("measures the one backend that does the predicting")
def test_predictions_leave_memory_flat(connect):
    db, count = connect(), size(5_000, 100_000)
    processes = Processes(db)
    sql = """SELECT count(madlib_predict('m', p))
             FROM (SELECT generate_series(1, %s) / 1e5 AS x, 'red'::text AS colour) p"""
    db.run(sql, [1000])
    before = memory(processes, shared_workers(db))
    assert db.value(sql, [count]) == count
    for _ in range(count // 20):
        small_model.predict(db)
    after = memory(processes, shared_workers(db))
    print(
        f"{count} predictions: backend {before[0]:.1f} to {after[0]:.1f} MB, worker {before[1]:.1f} to {after[1]:.1f}"
    )
    assert after[0] - before[0] < size(2, 10)
    assert after[1] - before[1] < size(2, 10)


@pytest.mark.postgres_only("rolling a fold back on Greenplum could crash its coordinator, so the files stay there")
def test_cross_validation_frees_each_fold_s_temporary_files(db):
    """A transaction's dropped tables count towards the database's size until it ends."""
    db.run(
        """CREATE TABLE arrays AS SELECT array_fill(sin(i)::real, ARRAY[4000]) AS x, sin(i) > 0 AS y
           FROM generate_series(1, 200) i"""
    )
    fits.fit(db, "arrays", "of_arrays", "y", epochs=1, shards=1, batch_size=200, **fits.LINEAR)
    db.run("BEGIN")
    size_sql = "SELECT pg_database_size(current_database())"
    before = db.value(size_sql)
    db.run("SELECT madlib_cross_validate('of_arrays', 'arrays', 2)")
    packed_bytes = 200 * 4000 * 4  # The table itself compresses to almost nothing.
    assert db.value(size_sql) - before < packed_bytes / 2
    db.run("ROLLBACK")


@pytest.mark.postgres_only("measures the one backend that reads the table")
def test_a_huge_category_value_is_never_read_whole(db):
    db.run(
        """CREATE TABLE huge AS SELECT CASE i WHEN 7 THEN repeat('x', 50000000) ELSE 'c' || mod(i, 4) END AS c,
               mod(i, 2) = 0 AS y FROM generate_series(1, 100) i"""
    )
    backend = db.connection.info.backend_pid
    Path(f"/proc/{backend}/clear_refs").write_text("5")  # This resets the peak.
    before = int(status(backend)["VmHWM"].split()[0])
    fits.fit(db, "huge", "from_huge", "y", epochs=1, shards=1, **fits.LINEAR)
    fits.evaluate(db, "from_huge", "huge")
    assert int(status(backend)["VmHWM"].split()[0]) - before < 40_000
    assert fits.features(db, "from_huge")["c"]["values"] == ["c0", "c1", "c2", "c3"]


@soak_only
def test_fits_leave_memory_flat(connect):
    db, sizes = connect(), []
    processes, tables = Processes(db), contents(db)[0]
    for seed in range(200):
        db.run(FIT.replace("epochs", f"seed := {seed}, epochs"))
        small_model.predict(db)
        sizes.append(memory(processes))
    backend, worker = zip(*sizes, strict=True)
    print(f"200 fits: backend {backend[9]:.1f} MB after 10 and {backend[-1]:.1f} after all")
    print(f"worker {worker[0]:.0f} MB after one, at most {max(worker[:100]):.0f} in 100 and {max(worker):.0f} in all")
    assert backend[-1] - backend[9] < 10
    assert max(worker) < worker[0] + 250  # TensorFlow keeps some of each network, so a worker that has grown is ended.
    assert contents(db)[0] == tables


@pytest.mark.postgres_only("Greenplum numbers commands differently")
def test_more_epochs_write_no_more(db):
    def written(epochs):
        """The number of commands that wrote to any table, temporary ones too, and the sizes of the model's tables."""
        db.run("BEGIN")
        db.run(f"SELECT madlib_fit('points', 'kept', 'side', epochs := {epochs})")
        db.run("CREATE TEMP TABLE probe AS SELECT 1")
        commands = int(db.value("SELECT cmin::text FROM probe"))
        sizes = [db.value(f"SELECT pg_total_relation_size('kept{each}')") for each in ("", "_state", "_summary")]
        db.run("ROLLBACK")
        print(f"{epochs} epochs: {commands} writing commands; model, state and summary take {sizes} bytes")
        return commands, sizes

    (few_commands, few), (many_commands, many) = written(2), written(100)
    assert many_commands == few_commands
    assert many[:2] == few[:2]
    assert many[2] - few[2] <= 64 * 1024  # The history.
