"""Predictions under production's conditions: whole tables, single rows, many connections, and memory."""

from __future__ import annotations

import json
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psycopg2

from bench.database import Database
from bench.processes import daemons, dedicated_workers
from tests.support.throwaway import throwaway_server

_ROUNDS = 3
_CONNECTIONS = 200
_UNSHARED_CONNECTIONS = 20
_ONE_ROW = "SELECT madlib_predict('{}', t) FROM first_rows t WHERE id = 1"
_APPLYING = {
    "madlib_score": "SELECT count(*) FROM madlib_score('{model}', '{source}', 'id', with_probabilities := false)",
    "madlib_predict_table": "SELECT madlib_predict_table('{model}', '{source}', '{model}_y', 'id', replace := true)",
    "madlib_evaluate": "SELECT * FROM madlib_evaluate('{model}', '{source}')",
}


class Figure(NamedTuple):
    title: str
    measured: str
    baseline: str
    target: str = ""
    met: bool | None = None

    def table_row(self) -> str:
        met = "" if self.met is None else "yes" if self.met else "**no**"
        return f"| {self.title} | {self.measured} | {self.baseline} | {self.target} | {met} |"


class Cost(NamedTuple):
    """In seconds."""

    wall: float
    cpu: float


class Server(NamedTuple):
    """One of the benchmark's own, since its settings must change."""

    database: Database
    configure: Callable[..., None]


def _processes(*backends: int) -> list[int]:
    """These backends, their own workers and their server's shared ones, as far as they are on this host."""
    found = list(backends)
    with suppress(OSError):
        for pid in backends:
            found += dedicated_workers(pid)
        found += daemons(backends[0], "shared")
    return found


def _cpu_seconds(backend: int) -> dict[int, float]:
    seconds = {}
    for pid in _processes(backend):
        with suppress(OSError):
            threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
            seconds[pid] = sum(int(file.read_text().split()[0]) for file in threads) / 1e9
    return seconds


def _private_megabytes(pids: Sequence[int], measure: str = "Pss_Anon") -> float:
    """By default, memory that processes share, such as what a fork inherits, is divided among them."""
    lines = [line.split() for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(fields[1]) for fields in lines if fields[0] == f"{measure}:") / 1024


def cost_of(database: Database, work: Callable[[], object] | str) -> Cost:
    """Run a statement or a function. The CPU time is that of this process, the backend and its workers."""
    backend = database.connection.info.backend_pid
    before, started, own = _cpu_seconds(backend), time.perf_counter(), time.process_time()
    database.run(work) if isinstance(work, str) else work()
    wall, own = time.perf_counter() - started, time.process_time() - own
    return Cost(wall, own + sum(seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds(backend).items()))


def in_turn(*contenders: Callable[[], Cost], rounds: int = _ROUNDS) -> list[Cost]:
    """Each one's median. They take turns, so that a slow spell of the machine falls on all of them."""
    samples = [[measure() for measure in contenders] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*samples, strict=True)]


def _on_new_connection(database: Database, sql: str) -> Cost:
    with database.another() as new:
        return cost_of(new, sql)


def _fit_default_model(database: Database) -> None:
    database.require("mixed_test")
    database.run(
        "DROP TABLE IF EXISTS first_rows; CREATE TABLE first_rows AS SELECT * FROM mixed_test WHERE id <= 2000"
    )
    database.run("CREATE INDEX ON first_rows (id); ANALYZE first_rows")
    database.run("SELECT madlib_fit('mixed_test', 'served', 'label', epochs := 1, replace := true)")


def table(database: Database) -> Iterator[Figure]:
    database.require("mixed")
    _fit_default_model(database)

    def write() -> Cost:
        database.run("DROP TABLE IF EXISTS scored")
        return _on_new_connection(database, "SELECT madlib_predict_table('served', 'mixed', 'scored', 'id')")

    score = "SELECT count(probabilities) FROM madlib_score('served', 'mixed', 'id')"
    written, scored = in_turn(write, lambda: _on_new_connection(database, score))
    ratio = scored.wall / written.wall
    yield Figure(
        "`madlib_score` on 1,000,000 mixed rows",
        f"{scored.wall:.1f} s, {ratio:.2f} times",
        f"`madlib_predict_table`: {written.wall:.1f} s",
        "at most 1.5 times",
        ratio <= 1.5,
    )


def _keras_network(database: Database, model: str) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import keras

    with tempfile.NamedTemporaryFile(suffix=".keras") as file:
        file.write(database.value("SELECT madlib_export(%s)", model))
        file.flush()
        return keras.saving.load_model(file.name, compile=False).get_layer("pgkeras_network")


def _keras_predict(database: Database) -> Callable[[], Cost]:
    """The cost of one row in `model.predict`, on the same network."""
    network = _keras_network(database, "served")
    inputs = [np.zeros((1, *each.shape[1:]), np.float32) for each in network.inputs]

    def measure(calls: int = 20) -> Cost:
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(calls):
            network.predict(inputs if len(inputs) > 1 else inputs[0], verbose=0)
        return Cost((time.perf_counter() - wall) / calls, (time.process_time() - cpu) / calls)

    measure(3)
    return measure


def _each_row(database: Database, source: str, rows: int, model: str = "'served'") -> Callable[[], Cost]:
    def measure() -> Cost:
        cost = cost_of(database, f"SELECT count(madlib_predict({model}, t)) FROM {source} t WHERE id <= {rows}")
        return Cost(cost.wall / rows, cost.cpu / rows)

    measure()
    return measure


def _microseconds(cost: Cost) -> str:
    return f"{cost.wall * 1e6:,.0f} µs ({cost.cpu * 1e6:,.0f} of CPU)"


def row(server: Server) -> Iterator[Figure]:
    database = server.database
    with database.another() as new:
        ours, theirs = in_turn(_each_row(new, "first_rows", 2000), _keras_predict(database))
    yield Figure(
        "A warm `madlib_predict`",
        f"{_microseconds(ours)}, {theirs.wall / ours.wall:.0f} times faster",
        f"`model.predict`: {_microseconds(theirs)}",
        "at least 300 times",
        theirs.wall / ours.wall >= 300,
    )


def evaluate(server: Server) -> Iterator[Figure]:
    database = server.database
    database.run("CREATE TABLE few_rows AS SELECT * FROM first_rows WHERE id <= 344")  # The penguins are as many.
    server.configure(wait_seconds=62)  # New settings get a fork server that has not imported Keras.
    statements = "* FROM madlib_evaluate('served', 'few_rows')", "* FROM madlib_score('served', 'few_rows', 'id')"
    ours, theirs = in_turn(*(partial(_on_new_connection, database, f"SELECT {sql}") for sql in statements), rounds=7)
    yield Figure(
        "`madlib_evaluate` of 344 rows in a new connection",
        f"{ours.wall:.2f} s ({ours.cpu:.2f} of CPU), {ours.wall / theirs.wall:.2f} times",
        f"`madlib_score`: {theirs.wall:.2f} s ({theirs.cpu:.2f} of CPU)",
        "at most 1.5 times",
        ours.wall <= 1.5 * theirs.wall,
    )


def first(server: Server) -> Iterator[Figure]:
    database = server.database

    def predict(shared_workers: int, wait_seconds: int) -> Cost:
        server.configure(shared_workers=shared_workers, wait_seconds=wait_seconds)  # New settings get a new worker.
        return _on_new_connection(database, _ONE_ROW.format("served"))

    waits = iter(range(100, 200))
    predict(1, 99)
    joining, starting, own = in_turn(lambda: predict(1, 99), lambda: predict(1, next(waits)), lambda: predict(0, 99))
    for title, cost in ("", joining), (" that starts a shared worker", starting):
        baseline = f"With its own worker: {own.cpu:.2f} s"
        title = f"A connection's first prediction{title}"
        yield Figure(title, f"{cost.cpu:.2f} s of CPU", baseline, "at most 0.25 s", cost.cpu <= 0.25)


def unused(server: Server) -> Iterator[Figure]:
    server.database.run(
        """CREATE TABLE laden AS SELECT *, (
               SELECT json_agg(md5(i::text)) FROM generate_series(id, id + 3000) i
           ) AS history FROM first_rows WHERE id <= 300"""
    )
    with server.database.another() as new:
        sources = "first_rows", "laden", "(SELECT * FROM laden OFFSET 0)"
        plain, laden, whole = in_turn(*(_each_row(new, source, 300) for source in sources))
    baseline = f"Without it: {_microseconds(plain)}. Made JSON with the rest: {_microseconds(whole)}"
    yield Figure("A row with 100 kB of unused `json`", _microseconds(laden), baseline)


def models(server: Server) -> Iterator[Figure]:
    for number in range(50):
        server.database.run(f"CREATE TABLE copy{number} AS TABLE served")
        server.database.run(f"UPDATE copy{number} SET model_weights = set_byte(model_weights, 0, {number})")
    with server.database.another() as new:
        counts = 16, 17, 50
        sixteen, *more = in_turn(*(_each_row(new, "first_rows", 1000, f"'copy' || id % {count}") for count in counts))
    for count, cost in zip(counts[1:], more, strict=True):
        yield Figure(f"A row, with {count} models in turn", _microseconds(cost), f"16 models: {_microseconds(sixteen)}")


@contextmanager
def _fitting(database: Database) -> Iterator[None]:
    """A fit trains from before the block until after it."""
    endless = "SELECT madlib_fit('mixed_test', 'endless', 'label', epochs := 100000, patience := 100000)"
    with database.another() as trainer, ThreadPoolExecutor(1) as pool:
        fit = pool.submit(trainer.run, endless)
        try:
            while not database.value("SELECT count(*) FROM pg_stat_activity WHERE application_name ~ 'pgkeras epoch'"):
                with suppress(TimeoutError):
                    fit.result(0.2)
            yield
            if fit.done():
                fit.result()
        finally:
            trainer.connection.cancel()


def _crowd(database: Database, count: int, calls: int) -> tuple[int, float]:
    """The errors when so many connections predict at once, and the megabytes that predicting adds to each."""
    with ExitStack() as stack:
        clients = [stack.enter_context(database.another()) for _ in range(count)]
        backends = [client.value("SELECT pg_backend_pid() FROM first_rows WHERE id = 1") for client in clients]
        earlier = set(_processes(*backends)) - set(backends)
        before, together = _private_megabytes(backends), threading.Barrier(count)

        def errors_of(client: Database) -> int:
            errors = 0
            together.wait()
            for _ in range(calls):
                try:
                    client.run(_ONE_ROW.format("served"))
                except psycopg2.Error:
                    errors += 1
            return errors

        with ThreadPoolExecutor(count) as pool:
            errors = sum(pool.map(errors_of, clients))
        return errors, (_private_megabytes([*set(_processes(*backends)) - earlier]) - before) / count


def connections(server: Server) -> Iterator[Figure]:
    with _fitting(server.database):
        server.configure(shared_workers=0)
        _, unshared = _crowd(server.database, _UNSHARED_CONNECTIONS, calls=20)
        server.configure(wait_seconds=61)  # New workers, so that their memory counts.
        errors, megabytes = _crowd(server.database, _CONNECTIONS, calls=50)
    title = f"{_CONNECTIONS} connections that predict 50 times each, beside a fit"
    yield Figure(title, f"{errors} errors", "", "none", errors == 0)
    baseline = f"With a worker each: {unshared:.1f} MB"
    yield Figure("Memory that predicting adds to each", f"{megabytes:.1f} MB", baseline, "under 10 MB", megabytes < 10)


def _hidden_layer(units: int) -> str:
    return json.dumps([{"class_name": "Dense", "config": {"units": units}}])


def memory(server: Server) -> Iterator[Figure]:
    database = server.database
    for name, rows in ("few", 20_000), ("more", 200_000), ("many", 2_000_000):
        database.run(
            f"""CREATE TABLE {name} AS SELECT id, random() AS x, random() AS y, 'class ' || id % 1000 AS label
                FROM generate_series(1, {rows}) id"""
        )
    database.run(
        "SELECT madlib_fit('few', 'thousand', 'label', '{x,y}', epochs := 1, architecture := %s)", _hidden_layer(16)
    )
    yield from _flat_memory(database, "thousand", "of 1,000 classes", "more", "many")


def scale(server: Server, counts: tuple[int, int] = (1_000_000, 10_000_000)) -> Iterator[Figure]:
    database = server.database
    for name, rows in zip(("sample", "million", "millions"), (20_000, *counts), strict=True):
        database.run(
            f"""CREATE UNLOGGED TABLE {name} AS SELECT *, x + y * random() > 0.8 AS label FROM (
                    SELECT id, random() AS x, random() AS y, 'r' || id % 8 AS region FROM generate_series(1, {rows}) id
                ) drawn"""
        )
    database.run("SELECT madlib_fit('sample', 'usual', 'label', '{x,y,region}', epochs := 1)")
    fit = "SELECT madlib_fit('{source}', 'larger', 'label', exclude := ARRAY['id'], epochs := 1, replace := true)"
    calls = {"madlib_fit": fit, **_APPLYING}
    yield from _flat_memory(database, "usual", "with the default network", "million", "millions", calls)


def _flat_memory(
    database: Database, model: str, remark: str, smaller: str, larger: str, calls: dict[str, str] = _APPLYING
) -> Iterator[Figure]:
    fewer, more = (database.value(f"SELECT count(*) FROM {table}") for table in (smaller, larger))
    for function, sql in calls.items():
        some, many = (_peak_megabytes(database, sql.format(model=model, source=table)) for table in (smaller, larger))
        title, beside = f"Peak memory of `{function}`, {more:,} rows {remark}", f"{fewer:,} rows: {some:.0f} MB"
        yield Figure(title, f"{many:.0f} MB", beside, "at most 1.2 times", many <= 1.2 * some)


def _peak_megabytes(database: Database, sql: str) -> float:
    """Sampled, since the kernel's high-water mark counts the server's shared buffers."""
    with database.another() as new, ThreadPoolExecutor(1) as pool:
        statement, samples = pool.submit(new.run, sql), []
        backend = new.connection.info.backend_pid
        while not wait([statement], 0.05).done:
            with suppress(OSError):
                # A worker's share of the fork server's memory would rise whenever another worker ended.
                in_workers = _private_megabytes(dedicated_workers(backend), "Private_Dirty")
                samples.append(_private_megabytes([backend]) + in_workers)
        statement.result()
    return max(samples)


def _fit_wide_table(database: Database, name: str, width: int, rows: int, architecture: str | None = None) -> None:
    """The table's model is `name`_model."""
    columns = ", ".join(f"random() AS x{number}" for number in range(width))
    database.run(
        f"CREATE TABLE {name} AS SELECT *, x0 + x1 AS y FROM (SELECT {columns} FROM generate_series(1, {rows})) drawn"
    )
    database.run("SELECT madlib_fit(%s, %s, 'y', epochs := 1, architecture := %s)", name, f"{name}_model", architecture)


def importance(server: Server) -> Iterator[Figure]:
    """The baseline is only the network's part of the plain method: a compiled pass for each column and repeat."""
    import tensorflow as tf

    database, width, rows, repeats = server.database, 50, 4000, 5
    _fit_wide_table(database, "fifty", width, rows)
    network = _keras_network(database, "fifty_model")
    forward = tf.function(network)
    inputs = [np.random.default_rng(0).random((rows, each.shape[1]), np.float32) for each in network.inputs]
    forward(inputs)

    def in_keras() -> Cost:
        return cost_of(database, lambda: [forward(inputs).numpy() for _ in range(width * repeats)])

    sql = f"SELECT * FROM madlib_importance('fifty_model', 'fifty', {repeats})"
    ours, theirs = in_turn(partial(_on_new_connection, database, sql), in_keras)
    yield Figure(
        f"`madlib_importance` of the default network, {width} columns of {rows:,} rows",
        f"{ours.cpu:.1f} s of CPU, {ours.cpu / theirs.cpu:.2f} times",
        f"A pass of Keras for each column and repeat: {theirs.cpu:.1f} s",
        "at most a third",
        ours.cpu <= theirs.cpu / 3,
    )


def widths(server: Server) -> Iterator[Figure]:
    def explaining(width: int) -> Callable[[], Cost]:
        _fit_wide_table(server.database, name := f"wide{width}", width, 2000, _hidden_layer(64))
        return lambda: cost_of(server.database, f"SELECT * FROM madlib_importance('{name}_model', '{name}', 2)")

    narrow, wide = in_turn(explaining(50), explaining(400))
    measured = f"{wide.cpu:.1f} s of CPU, {wide.cpu / narrow.cpu:.1f} times"
    baseline = f"50 columns: {narrow.cpu:.1f} s"
    yield Figure(
        "`madlib_importance` of 400 columns", measured, baseline, "at most 10 times", wide.cpu <= 10 * narrow.cpu
    )


_WORKS: list[Callable[[Server], Iterator[Figure]]]
_WORKS = [row, evaluate, importance, first, unused, models, connections, memory, scale, widths]
_ON_OWN_SERVER = {each.__name__: each for each in _WORKS}
PARTS = ["table", *_ON_OWN_SERVER]


def run(database: Database, parts: Sequence[str]) -> None:
    print("\n| Work | Measured | Beside | Target | Met |\n|---|---|---|---|---|")
    for figure in _figures(database, parts):
        print(figure.table_row(), flush=True)


def _figures(database: Database, parts: Sequence[str]) -> Iterator[Figure]:
    if "table" in parts:
        yield from table(database)
    chosen = [work for name, work in _ON_OWN_SERVER.items() if name in parts]
    if not chosen or database.is_greenplum:
        return
    with ExitStack() as stack:
        own: Any = stack.enter_context(throwaway_server(max_connections=_CONNECTIONS + 10))
        server = Server(Database(own.dsn), own.configure)
        _fit_default_model(server.database)
        for work in chosen:
            server.configure()
            yield from work(server)
