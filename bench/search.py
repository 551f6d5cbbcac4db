"""What madlib_embed adds to the encoding itself, and a search with pgvector."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

from bench.database import Database
from bench.text import load_encoder
from pgkeras.spec.encoders import EncoderSettings
from pgkeras.worker.encoders.pretrained import Pretrained

_ROUNDS = 100
_SEARCHES = 7
_QUESTION = "I ordered a new card {} days ago and it has still not arrived, so what can I do now?"
_VECTOR = "madlib_embed('minilm', %s)::vector"


def run(database: Database, rows: int) -> None:
    load_encoder(database)
    questions = map(_QUESTION.format, itertools.count())
    encoder = _in_this_process(database)

    def call() -> None:
        database.run("SELECT madlib_embed('minilm', %s)::text", next(questions))

    bare, ours = _medians(_ROUNDS, lambda: encoder.embed([next(questions)]), call)
    print("\n| Work | Milliseconds | Times the encoding |\n|---|---|---|")
    _print("The encoding alone, in the client", bare, bare)
    _print("madlib_embed of a new text", ours, bare)

    # The CASE keeps Greenplum from making the call only once, as it plans.
    repeat = f"SELECT count(madlib_embed('minilm', CASE WHEN n > 0 THEN %s END)) FROM generate_series(1, {rows}) n"
    (repeated,) = _medians(_SEARCHES, lambda: database.run(repeat, _QUESTION))
    _print("madlib_embed of a repeated text", repeated / rows, bare)
    if not database.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"):
        print("\nThe searches were not run, since this server does not have pgvector.")
        return

    database.run(
        f"""CREATE EXTENSION IF NOT EXISTS vector; DROP TABLE IF EXISTS searched;
            CREATE TABLE searched AS SELECT id, ARRAY(
                SELECT random() - 0.5 FROM generate_series(1, 384) WHERE id > 0
            )::vector(384) AS embedding FROM generate_series(1, {rows}) id; ANALYZE searched"""
    )

    def search(vector: str) -> Callable[[], None]:
        return lambda: database.run(f"SELECT id FROM searched ORDER BY embedding <=> {vector} LIMIT 5", next(questions))

    plain, subquery = _medians(_SEARCHES, search(_VECTOR), search(f"(SELECT {_VECTOR})"))
    _print(f"A search of {rows} rows with no index", plain, bare)
    _print("The same, with the call in a subquery", subquery, bare)
    database.run("CREATE INDEX ON searched USING hnsw (embedding vector_cosine_ops); SET enable_seqscan = off")
    _print("The first, with an HNSW index", *_medians(_SEARCHES, search(_VECTOR)), bare)
    database.run("RESET enable_seqscan")


def _in_this_process(database: Database) -> Pretrained:
    parts = database.rows("SELECT settings, bytes FROM minilm ORDER BY part")
    return Pretrained(EncoderSettings(**parts[0][0]), memoryview(b"".join(content for _, content in parts)))


def _medians(rounds: int, *contenders: Callable[[], Any]) -> list[float]:
    """In seconds. Contenders take turns, so that a slow spell of the machine falls on all of them."""
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for times, contender in zip(samples, contenders, strict=True):
            started = time.perf_counter()
            contender()
            times.append(time.perf_counter() - started)
    return [statistics.median(times) for times in samples]


def _print(work: str, seconds: float, bare: float) -> None:
    print(f"| {work} | {1000 * seconds:.3g} | {seconds / bare:.3g} |", flush=True)
