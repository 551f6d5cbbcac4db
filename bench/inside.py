"""The contenders that stay in the database. Each opens a new connection, and pays for its worker's start."""

from __future__ import annotations

import json
import re
import statistics
import time
from itertools import pairwise

from bench.database import Database
from bench.memory import peak_megabytes
from bench.networks import SEARCH_EPOCHS, SEARCH_RATES, WORKS, layer

Figures = dict[str, float]

_COMPILE = "loss='categorical_crossentropy', optimizer='Adam(lr={})', metrics=['categorical_accuracy']"


def fit(database: Database, name: str, table: str | None = None, more: str = "") -> Figures:
    work, started = WORKS[name], time.time()
    with database.another() as new, peak_megabytes(new) as peaks:
        new.run(
            f"""SELECT madlib_fit(%s, %s, 'label', architecture := %s, batch_size := %s, epochs := %s,
                                  replace := true{more})""",
            *(table or work.table, f"{name}_model", json.dumps(work.hidden), work.batch_size, work.epochs),
        )
        seconds = time.time() - started
    epochs = database.rows("SELECT DISTINCT epoch, seconds FROM madlib_history(%s) WHERE epoch > 1", f"{name}_model")
    with database.another() as new:
        new.run("DROP TABLE IF EXISTS scored")
        new.run("SELECT madlib_predict_table(%s, %s, 'scored', 'id')", f"{name}_model", f"{work.table}_test")
        accuracy = new.value(
            f"SELECT avg((prediction = label)::int)::float8 FROM scored JOIN {work.table}_test USING (id)"
        )
    steady = statistics.median(seconds for _, seconds in epochs)
    return {"seconds": seconds, "epoch": steady, "accuracy": accuracy, "megabytes": sum(peaks.values())}


def madlib_fit(database: Database, name: str) -> Figures:
    """MADlib's spelling. Its summary times only the iterations with metrics, so their messages are read."""
    work = WORKS[name]
    with database.another() as new:
        _prepare_madlib(new, name)
        new.run(
            "SELECT madlib_keras_fit('packed', 'madlib_model', 'networks', 1, %s, %s, %s)",
            *(_COMPILE.format(0.001), f"batch_size={work.batch_size}", work.epochs + 1),
        )
        seconds = re.findall(r"iteration \d+ took ([\d.]+) s", "".join(new.connection.notices))
    return {"epoch": statistics.median(map(float, seconds[1:-1]))}


def search(database: Database) -> Figures:
    started = time.time()
    with database.another() as new:
        _prepare_madlib(new, "dense")
        configurations = [_COMPILE.format(rate) for rate in SEARCH_RATES]
        new.run(
            "SELECT load_model_selection_table('networks', 'mst', ARRAY[1], %s, ARRAY['batch_size=32'])", configurations
        )
        new.run("SELECT madlib_keras_fit_multiple_model('packed', 'madlib_model', 'mst', %s, false)", SEARCH_EPOCHS)
        seconds = time.time() - started
        return {"seconds": seconds, "accuracy": new.value("SELECT max(training_metrics_final) FROM madlib_model_info")}


def predict(database: Database, name: str) -> Figures:
    database.run("DROP TABLE IF EXISTS scored")
    started = time.time()
    with database.another() as new:
        new.run("SELECT madlib_predict_table(%s, %s, 'scored', 'id')", f"{name}_model", WORKS[name].table)
        return {"seconds": time.time() - started}


def one_row(database: Database) -> Figures:
    times = [time.time()]
    with database.another() as new, peak_megabytes(new) as peaks:
        new.run("SELECT madlib_predict('dense_model', f) FROM (SELECT * FROM fashion_test LIMIT 1) f")
        times.append(time.time())
        rows = new.value("SELECT count(madlib_predict('dense_model', f)) FROM fashion_test f")
        times.append(time.time())
    first, rest = (end - start for start, end in pairwise(times))
    return {
        "first": first,
        "row": rest / rows,
        "megabytes": max(size for key, size in peaks.items() if "worker" in key),
    }


def _prepare_madlib(database: Database, name: str) -> None:
    # MADlib only divides its inputs, so the network does the rest of what the other contenders' scaling does.
    centred = layer("Rescaling", scale=1.0, offset=-0.81)
    layers = [layer("InputLayer", batch_shape=[None, 784]), centred, *WORKS[name].hidden]
    network = layer("Sequential", layers=[*layers, layer("Dense", units=10, activation="softmax")])
    database.run(
        """DROP TABLE IF EXISTS packed, packed_summary, networks, mst, mst_summary,
                                madlib_model, madlib_model_summary, madlib_model_info"""
    )
    database.run("SELECT training_preprocessor_dl('fashion', 'packed', 'label', 'image', NULL, 90)")
    database.run("SELECT load_keras_model('networks', %s)", json.dumps(network))
