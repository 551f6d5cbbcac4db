"""Every public function, and the commands that `applying` leaves out, on small tables and on large ones.

The calls are the tests' examples, so none is missing. Their networks are tiny and train for one epoch, which leaves
the time that pgkeras itself adds. Any other method would begin by exporting the table, so that is timed beside them.
"""

from __future__ import annotations

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from psycopg2.extensions import make_dsn

from bench.database import Database
from tests.support import calls, encoders, images
from tests.support import database as tested

USUAL_ROWS = 100_000
_SCHEMA = "every_function"
_ROWS_FOR_EACH_IMAGE = 20
_TRAIN = "CALL madlib_train('points', 'trained', 'side', epochs := 1, replace := true)"
_GROWING = """
INSERT INTO points
SELECT i, x, (ARRAY['red', 'green', 'blue'])[i % 3 + 1], (ARRAY['left', 'right'])[(x + noise)::int + 1]
FROM (SELECT i, random() AS x, random() / 3 AS noise FROM generate_series(121, {rows}) i) drawn;
INSERT INTO spots SELECT i, ARRAY[random() + i % 3, random()]::real[], (ARRAY['a', 'b', 'c'])[i % 3 + 1]
FROM generate_series(91, {rows}) i;
INSERT INTO visits SELECT 1 + (random() * {rows})::int, date '2024-01-01' + i % 20 FROM generate_series(21, {rows}) i;
INSERT INTO days SELECT date '2024-01-01' - i, 10 + i % 7 + random() FROM generate_series(0, {rows} / 10) i;
DROP TABLE packed, packed_summary;
SELECT training_preprocessor_dl('spots', 'packed', 'y', 'x', NULL, 2);
ANALYZE points; ANALYZE spots; ANALYZE visits; ANALYZE days"""


def run(database: Database, rows: int) -> None:
    database.run(f"DROP SCHEMA IF EXISTS {_SCHEMA} CASCADE; CREATE SCHEMA {_SCHEMA}")
    with closing(tested.Database(database.dsn, _SCHEMA)) as db:
        calls.prepare(db)
        small = dict(_timings(db))
        db.run(_GROWING.format(rows=rows))
        large = dict(_timings(db))
    database.run(f"DROP SCHEMA {_SCHEMA}, outputs CASCADE")
    print(f"\n| Call | Seconds on about 100 rows | Seconds on {rows:,} rows |\n|---|---|---|")
    for title in sorted(large, key=large.__getitem__, reverse=True):
        print(f"| {title} | {small[title]:.3f} | {large[title]:.3f} |")


def _timings(db: Any) -> Iterator[tuple[str, float]]:
    def export() -> None:
        text = io.StringIO()
        db.connection.cursor().copy_expert("COPY points TO STDOUT CSV HEADER", text)
        pd.read_csv(io.StringIO(text.getvalue()))

    yield "Exporting the table to pandas", _seconds(export)
    for call in calls.REPEATABLE:
        title = " ".join(call.replace(calls.NEW, "…").split())
        yield f"`{title}`", _seconds(partial(db.run, f"SELECT count(*) FROM {call} AS result"))
    if not db.is_greenplum:
        yield f"`{_TRAIN}`", _seconds(partial(db.run, _TRAIN))
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(db, Path(folder))


def _commands(db: Any, folder: Path) -> Iterator[tuple[str, float]]:
    dsn = make_dsn(db.dsn, options=f"-c search_path={_SCHEMA},madlib")
    for name in "encoder", "photos/all":
        (folder / name).mkdir(parents=True)
    encoders.folder(folder / "encoder")
    (folder / "model.keras").write_bytes(db.value("SELECT madlib_export('m')"))
    photo = images.file_of(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
    for number in range(db.value("SELECT count(*) FROM points") // _ROWS_FOR_EACH_IMAGE):
        (folder / "photos/all" / f"{number}.png").write_bytes(photo)

    def command(arguments: str) -> None:
        db.run("DROP TABLE IF EXISTS photos")
        started = [sys.executable, "-m", "pgkeras.cli", *arguments.replace("FOLDER", str(folder)).split(), "-d", dsn]
        subprocess.run(started, check=True, capture_output=True)

    for arguments in (
        "doctor",
        "fit points commanded side --set epochs=1 --set replace=true",
        "import imported FOLDER/model.keras --replace",
        "encoder stored FOLDER/encoder --replace",
        "load-images photos FOLDER/photos",
    ):
        yield f"`pgkeras {arguments}`", _seconds(partial(command, arguments))


def _seconds(work: Callable[[], object]) -> float:
    """Time the quicker of two runs, since the first may have to start a worker."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
