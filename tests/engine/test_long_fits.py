"""madlib_train and `pgkeras fit` commit checkpoints, and go on from the last one with the same bits."""

import json
import os
import random
import re
import signal
import time

import pytest

from tests.support import fits
from tests.support.command import pgkeras
from tests.support.pages import run_page
from tests.support.soak import soak_only
from tests.support.throwaway import throwaway_server
from tests.support.watching import PATIENCE, Processes, require_local, running, wait_for_end, wait_until

needs_procedures = pytest.mark.postgres_only("Greenplum 6 has no procedures")
ROWS = """CREATE TABLE loans AS
SELECT i AS id, sin(i) AS x, 'c' || i % 3 AS c, date '2024-01-01' + i AS day, 3 * sin(i) + i * 37 % 11 / 10.0 AS y
FROM generate_series(1, 400) i"""
ARGUMENTS = {
    "features": "{x,c}",
    "architecture": json.dumps([{"class_name": "Dropout", "config": {"rate": 0.1}}]),
    "optimizer": "Adam(learning_rate=0.01)",
    "validation_by": "day",
    "shards": 2,
    "epochs": 12,
    "patience": 12,
}


def named(**changes):
    return ", ".join(f"{name} := '{value}'" for name, value in {**ARGUMENTS, **changes}.items())


def train(model, source="loans", **changes):
    return f"CALL madlib_train('{source}', '{model}', 'y', {named(**{'checkpoint_seconds': 0, **changes})})"


def step(db, model, source="loans", **changes):
    """One epoch and its checkpoint, as the procedure and the command take it."""
    arguments = f"_pgkeras_fit_arguments('{source}', '{model}', 'y', {named(**changes)})"
    return db.value(f"SELECT _pgkeras_train({arguments}, 0, 0)")


def leave_unfinished(connect, model, epochs, source="loans", **changes):
    other = connect()
    for _ in range(epochs):
        step(other, model, source, **changes)
    other.close()


def listed(db, model):
    query = "SELECT status, pid, progress, best_loss FROM madlib_fits() WHERE model = %s"
    return db.rows(query, [f"{db.schema}.{model}"])


@pytest.fixture(scope="module")
def whole(db):
    """The weights of the fit that nothing interrupts."""
    db.run(ROWS)
    db.run(f"SELECT madlib_fit('loans', 'whole', 'y', {named()})")
    return fits.weights(db, "whole")


@soak_only
@pytest.mark.usefixtures("whole")
def test_a_rate_that_fell_on_a_plateau_is_the_same_after_an_interruption(db, connect):
    changes = {"optimizer": "Adam(ReduceLROnPlateau(0.05, factor=0.5, patience=1, min_delta=0.5))"}
    db.run(f"SELECT madlib_fit('loans', 'steady', 'y', {named(**changes)})")
    leave_unfinished(connect, "broken", 5, **changes)
    while listed(db, "broken"):
        step(db, "broken", **changes)
    assert fits.weights(db, "broken") == fits.weights(db, "steady")


@needs_procedures
def test_a_cancelled_call_leaves_only_its_checkpoint_and_goes_on_from_it(db, connect, whole):
    other = connect()
    db.run("SELECT madlib_copy('whole', 'live')")
    before = fits.relations(other)
    with running(other, train("live", replace=True, epochs=100000, patience=100000)) as statement:
        ((_, pid, progress, loss),) = wait_until(lambda: [row for row in listed(db, "live") if row[0] == "running"])
        assert pid == other.connection.info.backend_pid and progress and loss > 0
        assert all(listed(db, "live")[0][2].startswith("epoch ") for _ in range(20))
        assert fits.weights(db, "live") == whole
        other.connection.cancel()
        assert statement.result(PATIENCE).pgcode == "57014"
    assert listed(db, "live")[0][:2] == ("unfinished", None)
    assert db.value("SELECT madlib_discard_fit('live')") == f"{db.schema}.live_checkpoint"

    leave_unfinished(connect, "live", 5, replace=True)
    assert other.value(train("live", replace=True))["epochs"] == 12
    assert fits.notices(other, "going on from the checkpoint at epoch 5/12")
    assert fits.weights(db, "live") == whole and fits.relations(other) == before and listed(db, "live") == []
    assert fits.history(db, "live", "validation") == fits.history(db, "whole", "validation")


def test_the_command_goes_on_from_a_checkpoint_in_the_run_on_all_the_rows(db, connect, whole):
    leave_unfinished(connect, "resumed", 14)
    settings = [f"--set={name}={value}" for name, value in ARGUMENTS.items()]
    variables = {"PGOPTIONS": f"-c search_path={db.schema}"}
    done = pgkeras("fit", "loans", "resumed", "y", *settings, "-d", db.dsn, variables=variables)
    assert json.loads(done.stdout)["model"] == f"{db.schema}.resumed" and "checkpoint at epoch 2/" in done.stderr
    assert fits.weights(db, "resumed") == whole and "resumed_checkpoint" not in fits.relations(db)


def test_other_rows_or_arguments_are_named_and_the_best_epoch_can_be_kept(db, connect, whole):
    db.run("CREATE TABLE changing AS SELECT * FROM loans")
    leave_unfinished(connect, "kept", 3, "changing")
    arguments = "SELECT _pgkeras_train(_pgkeras_fit_arguments('changing', 'kept', 'y', {}), 0, 0)"
    error = db.error(arguments.format(named(seed=4)))
    assert error.sqlstate == "55000" and error.message_detail == "These differ: seed."
    db.run("UPDATE changing SET x = x + 1e-9 WHERE id = 7")
    assert "its rows have changed" in db.error(arguments.format(named())).message_primary

    ((*_, best_loss),) = listed(db, "kept")
    result = db.value("SELECT madlib_keep_fit('kept')")
    assert result["best_epoch"] == 3 and result["validation_metrics"]["loss"] == pytest.approx(best_loss, rel=1e-12)
    assert fits.history(db, "kept", "validation") == fits.history(db, "whole", "validation")[:3]
    interval = db.value("""SELECT madlib_predict_interval('kept', '{"x": 0, "c": "c1"}')""")
    assert interval.lower < interval.upper and db.error("SELECT madlib_keep_fit('kept')").sqlstate == "42P01"


def test_a_user_s_table_with_a_checkpoint_s_name_is_left_alone(db, whole):
    db.run("CREATE TABLE mine_checkpoint AS SELECT 'header'::text AS section, 0 AS part, 'precious'::bytea AS bytes")
    begin = f"SELECT _pgkeras_train(_pgkeras_fit_arguments('loans', 'mine', 'y', {named()}), 0, 0)"
    assert db.error(begin).sqlstate == "42809" and db.error("SELECT madlib_discard_fit('mine')").sqlstate == "42P01"
    assert db.value("SELECT count(*) FROM mine_checkpoint") == 1 and listed(db, "mine") == []


@needs_procedures
def test_a_failed_call_leaves_no_temporary_table(db, whole):
    before = fits.relations(db)
    assert db.error(train("failed", optimizer="SGD(learning_rate=1e30)")).sqlstate == "22003"
    assert fits.relations(db) == before


@needs_procedures
@pytest.mark.parametrize(
    "statement",
    ["BEGIN; {}", "SELECT 1; {}", "DO $$ DECLARE r jsonb; BEGIN {}; EXCEPTION WHEN no_data_found THEN END $$"],
)
def test_a_call_that_cannot_commit_is_refused_before_it_looks_at_the_source(connect, statement):
    call = "CALL madlib_train('absent', 'm', 'y', result := r)" if "DO" in statement else train("m", "absent")
    error = connect().error(statement.format(call))
    assert error.sqlstate == "2D000" and "transaction block" in error.message_primary
    assert "autocommit" in error.message_hint


@needs_procedures
def test_the_page(db):
    run_page(db, "docs/long-fits.md")
    assert fits.evaluate(db, "fares", "trips")["r2"] > 0.95


def epochs_saved(db, first_run):
    """Count the epochs in the checkpoint of `m`. The second run is told from the first by its length."""
    for progress in db.column("SELECT progress FROM madlib_fits() WHERE model = 'public.m'"):
        if found := re.match(r"epoch (\d+)/(\d+)", progress):
            return int(found[1]) + first_run * (int(found[2]) != first_run)
    return 0


@soak_only
@needs_procedures
@pytest.mark.parametrize(
    ("arguments", "last_phase"),
    [
        (named(epochs=200, patience=200, batch_size=2, optimizer="Adam(learning_rate=0.0002)"), "training once more"),
        ("features := '{x,c}', patience := 200, batch_size := 2", "training on from the best epoch"),
    ],
    ids=["a given network on two shards", "the default network"],
)
def test_a_fit_that_is_killed_thirty_times_ends_with_the_same_weights(db, arguments, last_phase):
    """The kills are spread over the epochs of both runs, and every fifth falls while the call starts."""
    require_local(db)
    call, moments = f"CALL madlib_train('loans', 'm', 'y', {arguments}, checkpoint_seconds := 0)", random.Random(0)
    with throwaway_server(fsync="on") as server:
        first = server.connect()
        first.run(ROWS)
        first_run = first.value(f"SELECT madlib_fit('loans', 'whole', 'y', {arguments})")["epochs"]
        assert fits.notices(first, last_phase)
        last_run = int(fits.notices(first, "epoch ")[-1].split()[1])
        before, reached = fits.relations(first), []
        epochs = sorted(
            moments.sample(range(1, first_run), 22) + moments.sample(range(first_run, first_run + last_run // 2), 8)
        )
        for kill, epoch in enumerate(epochs):
            victim, witness = server.connect(), server.connect()
            processes, crashes = Processes(victim), server.log().count("reinitializing")
            with running(victim, call) as statement:
                wait_until(processes.workers)
                if kill % 5:
                    wait_until(lambda: statement.done() or epochs_saved(witness, first_run) >= epoch)  # noqa: B023
                time.sleep(moments.uniform(0, 0.03 if kill % 5 else 1))
                reached.append(epochs_saved(witness, first_run))
                assert not statement.done(), statement.result() or "the fit ended before its thirtieth interruption"
                if kill % 3 == 0:
                    os.kill(processes.backend, signal.SIGKILL)
                else:
                    witness.run(f"SELECT pg_{'cancel' if kill % 3 == 1 else 'terminate'}_backend({processes.backend})")
                assert statement.result(PATIENCE), "the fit ended before its thirtieth interruption"
            if kill % 3 == 0:
                wait_until(lambda: server.log().count("reinitializing") > crashes)  # noqa: B023
                server.wait_until_ready()
            server.disconnect()
            wait_for_end([processes.backend, *processes.workers()])
        print(f"The runs have {first_run} and {last_run} epochs, and the kills fell after {reached}.")
        assert reached[27] > first_run, "no crash fell in the run on all the rows"
        last = server.connect()
        assert last.column("SELECT status FROM madlib_fits()") == ["unfinished"]
        last.run(call)
        assert fits.notices(last, "going on from") and fits.weights(last, "m") == fits.weights(last, "whole")
        stored = "SELECT section, part, md5(bytes) FROM {}_state ORDER BY 1, 2"
        assert last.rows(stored.format("m")) == last.rows(stored.format("whole"))
        for column in "encoding", "training":
            assert last.value(f"SELECT {column} FROM m") == last.value(f"SELECT {column} FROM whole")
        assert set(fits.relations(last)) - set(before) == {
            name.replace("whole", "m") for name in before if "whole" in name
        }
        assert last.column("SELECT relname FROM pg_class WHERE relpersistence = 't'") == []
