"""What training costs Greenplum's coordinator, by the kernel's count: bytes on its network, and its CPU time.

It counts all of that host's traffic, so nothing else may use the network meanwhile.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bench.database import Database
from bench.networks import dense, layer
from pgkeras.engine.driver.rounds import most_rounds

PARTS = ("rounds", "hopping")
_ROWS = 20_000
_HIDDEN = [dense(300), dense(300)]
_SHARDS = (2, 8, 32)
_EPOCHS = 2
_COMPILE = "loss='mse', optimizer='Adam(lr={})'"
# What is sent on loopback is received there too, so it counts once.
_COUNT = """CREATE FUNCTION pg_temp.spent() RETURNS float8[] LANGUAGE plpython3u AS $$
import os, subprocess
links = [line.replace(":", " ").split() for line in open("/proc/self/net/dev").readlines()[2:]]
traffic = sum(int(fields[1]) + (0 if fields[0] == "lo" else int(fields[9])) for fields in links)
named = subprocess.run(["pgrep", "-x", f"pgkeras {os.getpid()}"], capture_output=True, text=True)
processes = ["self", *named.stdout.split()]
stats = [open(f"/proc/{process}/stat").read().rpartition(")")[2].split() for process in processes]
ticks = sum(int(each) for fields in stats for each in fields[11:15])
return [traffic, ticks / os.sysconf("SC_CLK_TCK")]
$$"""


def run(database: Database, parts: Sequence[str]) -> None:
    if not database.is_greenplum:
        print("\ntraffic: skipped, since PostgreSQL trains without a network")
        return
    with database.another() as new:
        new.run(_COUNT)
        new.run("DROP TABLE IF EXISTS wave")
        new.run(
            f"""CREATE TABLE wave AS SELECT ARRAY[sin(i), cos(3 * i)]::real[] AS x, sin(i) * cos(3 * i) AS y
                FROM generate_series(1, {_ROWS}) i"""
        )
        segments = new.value("SELECT count(*) FROM gp_dist_random('gp_id')")
        print(
            f"\n| On {segments} segments | MB | In states | With one each way for each pass | CPU ms |\n"
            + "|---" * 5
            + "|"
        )
        new.run(
            "SELECT madlib_fit('wave', 'wave_model', 'y', architecture := %s, epochs := 1, replace := true)",
            json.dumps(_HIDDEN),
        )
        for shards in _SHARDS if "rounds" in parts else ():
            in_round = _cost_of_epoch(new, partial(_average, new, shards)) / most_rounds(shards)
            _show(new, f"A round of {shards} shards", in_round, 2 * shards)
        if "hopping" in parts:
            in_epoch = _cost_of_epoch(new, partial(_hop, new, segments))
            _show(new, f"An epoch of {segments} hopping models", in_epoch, 2 * segments**2)


def _cost_of_epoch(database: Database, train: Callable[[int], None]) -> np.ndarray:
    """Bytes and seconds: the difference between a longer and a shorter fit, which leaves out packing and storing."""
    train(1)  # The first fit of a kind also pays for imports.
    totals = []
    for epochs in 1, 1 + _EPOCHS:
        before = database.value("SELECT pg_temp.spent()")
        train(epochs)
        totals.append(np.subtract(database.value("SELECT pg_temp.spent()"), before))
    return np.asarray(totals[1] - totals[0]) / _EPOCHS


def _average(database: Database, shards: int, epochs: int) -> None:
    """Batches so small that every shard has the steps for all its rounds."""
    database.run(
        """SELECT madlib_fit('wave', 'wave_model', 'y', architecture := %s, batch_size := %s, shards := %s,
                             epochs := %s, replace := true)""",
        *(json.dumps(_HIDDEN), 256 // shards, shards, epochs),
    )


def _hop(database: Database, models: int, epochs: int) -> None:
    database.run(
        """DROP TABLE IF EXISTS packed, packed_summary, networks, mst, mst_summary,
                                madlib_model, madlib_model_summary, madlib_model_info"""
    )
    layers = [layer("InputLayer", batch_shape=[None, 2]), *_HIDDEN, layer("Dense", units=1)]
    database.run("SELECT load_keras_model('networks', %s)", json.dumps(layer("Sequential", layers=layers)))
    database.run("CREATE OR REPLACE TEMP VIEW arrayed AS SELECT x, ARRAY[y]::real[] AS y FROM wave")
    database.run("SELECT training_preprocessor_dl('arrayed', 'packed', 'y', 'x', 100)")
    database.run(
        "SELECT load_model_selection_table('networks', 'mst', ARRAY[1], %s, ARRAY['batch_size=100'])",
        [_COMPILE.format(0.001 / (1 + number)) for number in range(models)],
    )
    database.run("SELECT madlib_keras_fit_multiple_model('packed', 'madlib_model', 'mst', %s, false)", epochs)


def _show(database: Database, title: str, cost: np.ndarray, expected: int) -> None:
    """A state is the weights and Adam's two slots."""
    state = 3 * database.value("SELECT length(model_weights) FROM wave_model")
    sent, seconds = cost
    print(f"| {title} | {sent / 1e6:.1f} | {sent / state:.1f} | {expected} | {1000 * seconds:.0f} |", flush=True)
