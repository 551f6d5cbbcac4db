"""madlib_train and `pgkeras fit` commit checkpoints, and go on from the last one with the same bits."""

import json
import os
import random
import signal
import time

import pytest

from tests.support import fits
from tests.support.command import pgkeras
from tests.support.pages import run_page
from tests.support.soak import soak_only
from tests.support.throwaway import throwaway_server
from tests.support.watching import PATIENCE, Processes, require_local, running, wait_until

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
def test_a_failed_call_leaves_no_temporary_table_and_a_transaction_block_is_refused(db, whole):
    before = fits.relations(db)
    assert db.error(train("failed", optimizer="SGD(learning_rate=1e30)")).sqlstate == "22003"
    assert fits.relations(db) == before
    db.run("BEGIN")
    assert db.error(train("failed")).sqlstate == "2D000"


@needs_procedures
def test_the_page(db):
    run_page(db, "docs/long-fits.md")
    assert fits.evaluate(db, "fares", "trips")["r2"] > 0.95


@soak_only
@needs_procedures
def test_a_fit_that_is_killed_thirty_times_ends_with_the_same_weights(db):
    require_local(db)
    long, moments = {"epochs": 900, "patience": 900}, random.Random(0)
    with throwaway_server(fsync="on") as server:
        first = server.connect()
        first.run(ROWS)
        first.run(f"SELECT madlib_fit('loans', 'whole', 'y', {named(**long)})")
        before = fits.relations(first)
        for kill in range(30):
            victim, witness = server.connect(), server.connect()
            processes, crashes = Processes(victim), server.log().count("reinitializing")
            with running(victim, train("m", checkpoint_seconds=0.1, **long)) as statement:
                wait_until(processes.workers)
                time.sleep(moments.uniform(0, 1.5))
                if kill % 3 == 0:
                    os.kill(processes.backend, signal.SIGKILL)
                else:
                    witness.run(f"SELECT pg_{'cancel' if kill % 3 == 1 else 'terminate'}_backend({processes.backend})")
                assert statement.result(PATIENCE), "the fit ended before its thirtieth interruption"
            if kill % 3 == 0:
                wait_until(lambda: server.log().count("reinitializing") > crashes)  # noqa: B023
                server.wait_until_ready()
            server.disconnect()
        last = server.connect()
        wait_until(lambda: last.column("SELECT status FROM madlib_fits()") == ["unfinished"])
        last.run(train("m", checkpoint_seconds=1, **long))
        assert fits.notices(last, "going on from") and fits.weights(last, "m") == fits.weights(last, "whole")
        assert set(fits.relations(last)) - set(before) == {"m", "m_summary", "m_state"}
