"""madlib_fit on image files, with and without a pretrained encoder, and madlib_embed_table against ONNX Runtime."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from bench.database import Database
from bench.trees import cpu_seconds_of

PARTS = ("default", "speed", "encoder")

_ENCODER = "facebook/dinov2-small"
_TIMED_IMAGES = 30
_TIMED_ROUNDS = 3


def parse(setting: str) -> tuple[str, Sequence[str]]:
    archive, *parts = setting.split(",")
    if unknown := set(parts) - set(PARTS):
        raise LookupError(f"unknown part: {', '.join(sorted(unknown))} (choose from {', '.join(PARTS)})")
    return archive, parts or PARTS


def run(database: Database, setting: tuple[str, Sequence[str]]) -> None:
    """The archive has train/LABEL/FILE and test/LABEL/FILE. The targets are for CIFAR-10, with 2,000 and 1,000."""
    archive, parts = setting
    if not Path(archive).is_file():
        print("\nThe image benchmark was not run. Pass a zip file with the folders train and test, as images:ZIP.")
        return
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as files:
        files.extractall(folder)
        for split in "train", "test":
            database.run(f"DROP TABLE IF EXISTS image_{split}")
            _pgkeras(database, sys.executable, "load-images", f"image_{split}", f"{folder}/{split}")

    print("\n| Images | Measured | Target | CPU seconds of the fit |\n|---|---|---|---|")
    if "default" in parts:
        print("| Accuracy with the defaults | {:.3f} | 0.58 | {:.0f} |".format(*_fit(database, "{}")), flush=True)
    if {*parts} - {"default"} and not database.value("SELECT count(*) FROM pg_class WHERE relname = 'dino'"):
        _pgkeras(database, os.environ.get("PGKERAS_CONVERTER_PYTHON", sys.executable), "encoder", "dino", _ENCODER)
    if "speed" in parts and not database.is_greenplum:
        ours, bare = _rates(database)
        print(f"| Images in a CPU second: {ours:.1f}, and ONNX Runtime's {bare:.1f} | {ours / bare:.2f} | 0.8 | |")
    if "encoder" in parts:
        accuracy, seconds = _fit(database, '{"image": {"encoder": "dino"}}')
        print(f"| Accuracy with {_ENCODER} | {accuracy:.3f} | 0.875 | {seconds:.0f} |", flush=True)


def _pgkeras(database: Database, python: str, *arguments: str) -> None:
    subprocess.run([python, "-m", "pgkeras.cli", *arguments, "-d", database.dsn], check=True, stdout=subprocess.DEVNULL)


def _fit(database: Database, encoding: str) -> tuple[float, float]:
    with database.another() as fresh:
        backend = fresh.value("SELECT pg_backend_pid()")
        fresh.run("SELECT madlib_fit('image_train', 'image_model', 'label', encoding := %s, replace := true)", encoding)
        seconds = cpu_seconds_of(backend)
        return dict(fresh.rows("SELECT * FROM madlib_evaluate('image_model', 'image_test')"))["accuracy"], seconds


def _rates(database: Database) -> tuple[float, float]:
    """ONNX Runtime runs the same graph on one thread, and its time has no decoding or resizing. The two take turns."""
    database.run("DROP TABLE IF EXISTS image_rows")
    database.run(f"CREATE TABLE image_rows AS SELECT * FROM image_train ORDER BY md5(path) LIMIT {_TIMED_IMAGES}")
    content = b"".join(part for (part,) in database.rows("SELECT bytes FROM dino ORDER BY part"))
    graph = content[database.value("SELECT settings FROM dino")["tokenizer_bytes"] :]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    feed = {"pixel_values": np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype(np.float32)}
    session.run(None, feed)
    backend, ours, bare = database.value("SELECT pg_backend_pid()"), 0.0, 0.0
    for _ in range(_TIMED_ROUNDS):
        database.run("SELECT madlib_embed('dino', image) FROM (SELECT image FROM image_test LIMIT 1) one")
        started = cpu_seconds_of(backend)
        database.run("SELECT madlib_embed_table('dino', 'image_rows', 'vectors', 'path', 'image', replace := true)")
        ours += cpu_seconds_of(backend) - started
        started = time.process_time()
        for _ in range(_TIMED_IMAGES):
            session.run(None, feed)
        bare += time.process_time() - started
    return _TIMED_ROUNDS * _TIMED_IMAGES / ours, _TIMED_ROUNDS * _TIMED_IMAGES / bare
