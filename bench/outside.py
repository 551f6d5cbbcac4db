"""The contenders that leave the database. Each runs as a new process: JOB WORK DSN STARTED."""

from __future__ import annotations

import io
import json
import os
import statistics
import sys
import time
from typing import Any

# Keras imports these if it finds them, which a lean environment would spare an exporter.
for _package in ("sklearn", "scipy", "matplotlib", "tf_keras", *([] if sys.argv[2] == "mixed" else ["pandas"])):
    sys.modules[_package] = None  # type: ignore[assignment]
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
if sys.argv[1] in ("tuned", "limit", "one_core_limit"):
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # As pgkeras's worker has it.
if sys.argv[1] == "one_core_limit":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import numpy as np  # noqa: E402
import psycopg2  # noqa: E402

from bench.networks import SEARCH_EPOCHS, SEARCH_RATES, WORKS  # noqa: E402

_before_import = time.time()
import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

IMPORT_SECONDS = time.time() - _before_import
JOB, WORK_NAME, DSN, STARTED = *sys.argv[1:4], float(sys.argv[4])
WORK = WORKS[WORK_NAME]
CONNECTION = psycopg2.connect(DSN)
Figures = dict[str, float]

_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_IMAGE_ROW = np.dtype(
    [
        ("", "V6"),
        ("id", ">i4"),
        ("", "V24"),
        ("pixels", [("", "V4"), ("value", ">f4")], 784),
        ("", "V4"),
        ("label", ">i4"),
    ]
)


class Exporter:
    """Reads tables into arrays, scaled as the first one was."""

    def __init__(self) -> None:
        self._scaling: tuple[Any, Any] | None = None

    def read(self, table: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._read_mixed(table) if WORK_NAME == "mixed" else self._read_images(table)

    def _read_images(self, table: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        data = _copy_out(f"COPY (SELECT id, image, label FROM {table}) TO STDOUT (FORMAT binary)")
        rows = np.frombuffer(data.getbuffer()[len(_COPY_HEADER) : -2], _IMAGE_ROW)
        x = rows["pixels"]["value"].astype(np.float32)
        self._scaling = self._scaling or (x.mean(), x.std())
        x -= self._scaling[0]
        x /= self._scaling[1]
        return rows["id"], x, rows["label"].astype(np.int32)

    def _read_mixed(self, table: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        import pandas as pd

        frame = pd.read_csv(_copy_out(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)"), parse_dates=["day"])
        ids, y = frame.pop("id").to_numpy(), frame.pop("label").to_numpy(np.float32)
        frame["day"] = frame["day"].astype("int64")
        numbers = frame.select_dtypes("number")
        self._scaling = self._scaling or (numbers.mean(), numbers.std())
        scaled = ((numbers - self._scaling[0]) / self._scaling[1]).fillna(0)
        parts = [scaled, frame["visits"].isna(), pd.get_dummies(frame.drop(columns=numbers.columns))]
        return ids, pd.concat(parts, axis=1).to_numpy(np.float32), y


def _copy_out(statement: str) -> io.BytesIO:
    data = io.BytesIO()
    CONNECTION.cursor().copy_expert(statement, data)
    data.seek(0)
    return data


def compiled(width: int, rate: float = 0.001, **options: Any) -> Any:
    keras.utils.set_random_seed(0)
    binary = WORK_NAME == "mixed"
    hidden = [getattr(keras.layers, each["class_name"])(**each["config"]) for each in WORK.hidden]
    output = keras.layers.Dense(1, "sigmoid") if binary else keras.layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input((width,)), *hidden, output])
    loss = "binary_crossentropy" if binary else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"], **options)
    return model


def export(**options: Any) -> Figures:
    exporter = Exporter()
    _, x, y = exporter.read(WORK.table)
    model = compiled(x.shape[1], **options)
    model.fit(x, y, batch_size=WORK.batch_size, epochs=WORK.epochs, verbose=0)
    seconds = time.time() - STARTED
    _, x, y = exporter.read(f"{WORK.table}_test")
    output = np.asarray(model(x))
    answers = output[:, 0] > 0.5 if output.shape[1] == 1 else output.argmax(axis=1)
    return {"seconds": seconds, "accuracy": float(np.mean(answers == y))}


def tuned() -> Figures:
    return export(steps_per_execution=128, jit_compile=WORK_NAME != "conv")


def limit() -> Figures:
    """The bare compiled loop, on batches that are in memory already."""
    _, x, y = Exporter().read(WORK.table)
    steps = len(x) // WORK.batch_size
    batches = [tf.constant(each[: steps * WORK.batch_size].reshape(steps, WORK.batch_size, -1)) for each in (x, y)]
    model = compiled(x.shape[1])
    model.train_step((batches[0][0], batches[1][0]))

    @tf.function(jit_compile=WORK_NAME != "conv")
    def epoch(inputs: Any, labels: Any, count: Any) -> None:
        for step in tf.range(count):
            model.train_step((inputs[step], labels[step]))

    epoch(*batches, tf.constant(20))
    seconds = []
    for _ in range(WORK.epochs - 1):
        started = time.time()
        epoch(*batches, tf.constant(steps))
        model.weights[0].numpy()  # So that the clock stops when the work has.
        seconds.append(time.time() - started)
    return {"epoch": statistics.median(seconds)}


def search() -> Figures:
    _, x, y = Exporter().read(WORK.table)
    accuracies = []
    for rate in SEARCH_RATES:
        model = compiled(x.shape[1], rate)
        model.fit(x, y, batch_size=WORK.batch_size, epochs=SEARCH_EPOCHS, verbose=0)
        # madlib_keras_fit_multiple_model scores every model at the end too.
        accuracies.append(model.evaluate(x, y, batch_size=4096, verbose=0)[1])
    return {"seconds": time.time() - STARTED, "accuracy": max(accuracies)}


def predict() -> Figures:
    """Untrained weights cost the same to apply, and loading a file is left out in the exporter's favour."""
    ids, x, _ = Exporter().read(WORK.table)
    model = compiled(x.shape[1])
    output = model.predict(x, batch_size=1024, verbose=0)
    layout = [
        ("fields", ">i2"),
        ("l1", ">i4"),
        ("id", ">i4"),
        ("l2", ">i4"),
        ("class", ">i4"),
        ("l3", ">i4"),
        ("p", ">f8"),
    ]
    rows = np.empty(len(ids), layout)
    for name, values in zip(
        rows.dtype.names or (), (3, 4, ids, 4, output.argmax(axis=1), 8, output.max(axis=1)), strict=True
    ):
        rows[name] = values
    with CONNECTION, CONNECTION.cursor() as cursor:
        cursor.execute(
            "DROP TABLE IF EXISTS exported; CREATE TABLE exported (id int, prediction int, probability float8)"
        )
        cursor.copy_expert(
            "COPY exported FROM STDIN (FORMAT binary)", io.BytesIO(_COPY_HEADER + rows.tobytes() + b"\xff\xff")
        )
    return {"seconds": time.time() - STARTED}


def one_row() -> Figures:
    model, seconds = compiled(784), []
    for _ in range(40):
        started = time.time()
        model.predict(np.ones((1, 784), np.float32), verbose=0)
        seconds.append(time.time() - started)
    return {"row": statistics.median(seconds), "import": IMPORT_SECONDS}


_JOBS = {job.__name__: job for job in (export, tuned, limit, search, predict, one_row)} | {"one_core_limit": limit}
print(json.dumps(_JOBS[JOB]()), flush=True)
os._exit(0)
