"""What every registered task must pass. A new task needs only an entry in FITS."""

import json
import shutil
from pathlib import Path

import pytest

from pgkeras.tasks.registry import TASKS, task_specs
from tests.support import fits
from tests.support.throwaway import throwaway_server
from tests.support.watching import require_local

TOY_TASK = Path(__file__).parents[1] / "fixtures" / "toy_task"
ROWS = """
CREATE TABLE sales AS SELECT
    i AS id, i % 6 AS shop, date '2024-01-01' + i / 6 AS day, nullif(i * 7 % 11, 3) AS price,
    CASE WHEN i % 97 > 0 THEN 20 + i % 6 + i / 6 % 7 * 2 + i * 13 % 5 END::float8 AS sold
FROM generate_series(0, 1199) i"""
SMALL = {"architecture": "[]", "features": ["price", "day"], "epochs": 3}
FITS = {
    "supervised": {**SMALL, "target": "sold", "trials": 2, "patience": 1},
    "anomaly": {**SMALL, "target": None, "task": "anomaly"},
    "forecast": {"target": "sold", "series": ["shop"], "horizon": 7, "epochs": 2},
}
SCORES = "SELECT id, prediction::float8 FROM madlib_score('{}', '{}', 'id') ORDER BY id"
ANSWERS = {
    "supervised": SCORES,
    "anomaly": SCORES,
    "forecast": "SELECT series::text, step, forecast FROM madlib_forecast('{}', '{}') ORDER BY 1, 2",
}
FIT_IN_PIECES = """
CREATE FUNCTION fit_in_pieces(sql_function text, arguments text, steps integer) RETURNS bytea LANGUAGE plpython3u AS $$
plpy.execute("SELECT madlib._pgkeras_exchange(0, NULL, NULL)")
import json
from pgkeras.db.session import Session
from pgkeras.engine.fitting.fit import Fit
from pgkeras.engine.fitting.state import FitState
from pgkeras.tasks.backend import task_for

session = Session(plpy, "madlib", [plpy.execute("SELECT current_schema() AS name")[0]["name"]])
given, state = json.loads(arguments), None
while True:
    fit = Fit(session, task_for(sql_function, given.get("task")).trainer(session, given))
    with fit.working():
        fit.start()
        if state:
            fit.resume(state)
        if state or not all(fit.step() for _ in range(steps)):
            assert state, "the fit ended before it could be stopped"
            return b"".join(fit.finish().state.weights)
        state = FitState(fit.state.document, [bytes(bytearray(part)) for part in fit.state.parts])
    fit.abandon()
$$"""


def fit(db, task, source, model):
    arguments = {"source": source, "model": model, "shards": 2, **FITS[task]}
    named = ", ".join(f'"{name}" := %s' for name in arguments)
    return db.value(f"SELECT {task_specs()[task].FUNCTION}({named})", [*arguments.values()])


@pytest.fixture(scope="module", autouse=True)
def _sales(db):
    db.run(ROWS)
    spread = " DISTRIBUTED BY (sold)" if db.is_greenplum else ""
    db.run(f"CREATE TABLE shuffled AS SELECT * FROM sales ORDER BY md5(id::text){spread}")
    db.run(FIT_IN_PIECES)


@pytest.fixture(scope="module", params=TASKS)
def task(db, request):
    """The task's model has the task's name. Its table has NULLs among the features and the targets."""
    assert fit(db, request.param, "sales", request.param)["task"] in task_specs()[request.param].NAMES
    return request.param


def test_the_model_is_described_and_listed_and_a_copy_answers_the_same(db, task):
    assert db.column("SELECT part FROM madlib_describe(%s)", [task])[-1] == "target"
    assert fits.history(db, task, "training")
    db.run("SELECT madlib_copy(%s, %s)", [task, f"{task}_copy"])
    answers = db.rows(ANSWERS[task].format(task, "sales"))
    assert len({row[-1] for row in answers}) > 5 and None not in {row[-1] for row in answers}
    assert db.rows(ANSWERS[task].format(f"{task}_copy", "sales")) == answers


def test_an_answer_does_not_depend_on_the_rows_beside_it(db, task):
    db.run(f"CREATE VIEW {task}_shop AS SELECT * FROM shuffled WHERE shop = 4")
    alone = db.rows(ANSWERS[task].format(task, f"{task}_shop"))
    among_others = {row[:-1]: row[-1] for row in db.rows(ANSWERS[task].format(task, "sales"))}
    assert alone and [row[-1] for row in alone] == pytest.approx([among_others[row[:-1]] for row in alone], rel=1e-5)


def test_a_fit_resumed_from_its_state_on_rows_that_lie_elsewhere_has_the_same_bits(db, task):
    """Two steps stop the supervised fit within its first trial, and the forecaster between its two runs."""
    arguments = json.dumps({"source": "shuffled", "shards": 2, **FITS[task]})
    resumed = db.value("SELECT fit_in_pieces(%s, %s, 2)", [task_specs()[task].FUNCTION, arguments])
    assert bytes(resumed) == fits.weights(db, task)


@pytest.mark.postgres_only("it changes the library of a server of its own, and a Greenplum cluster cannot be made here")
def test_a_toy_task_trains_evaluates_and_predicts(db):
    require_local(db)
    with throwaway_server() as server:
        tasks = server.library / "pgkeras" / "tasks"
        shutil.copytree(TOY_TASK, tasks / "ceiling")
        registry = tasks / "registry.py"
        registry.write_text(registry.read_text().replace('"forecast")', '"forecast", "ceiling")'))

        toy = server.connect()
        toy.run("""CREATE TABLE waits AS SELECT i AS id, sin(i) AS load, sin(i) + i * 37 % 100 / 100.0 AS wait
                   FROM generate_series(1, 1000) i""")
        arguments = {"features": ["load"], "architecture": [], "optimizer": "Adam(learning_rate=0.01)", "epochs": 30}
        assert fits.fit(toy, "waits", "m", "wait", task="ceiling", **arguments)["task"] == "ceiling"
        assert fits.evaluate(toy, "m", "waits")["covered"] == pytest.approx(0.9, abs=0.04)
        assert toy.value("""SELECT madlib_predict('m', '{"load": 0}')::float8""") == pytest.approx(0.9, abs=0.06)
