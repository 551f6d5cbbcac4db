"""Watching a fit from another connection."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

STATUS = re.compile(r"pgkeras epoch (\d+)/200, loss (\S+), (\d+)s left")


def test_pg_stat_activity_shows_the_epoch_the_loss_and_the_time_left(db, connect):
    db.run("CREATE TABLE waves AS SELECT sin(i) AS x, sin(i) * 2 AS y FROM generate_series(1, 100) i")
    db.run("SET application_name = 'mine'")
    watcher, pid, seen = connect(), db.value("SELECT pg_backend_pid()"), []

    def status():
        return watcher.value("SELECT application_name FROM pg_stat_activity WHERE pid = %s", [pid])

    with ThreadPoolExecutor() as pool:
        fit = pool.submit(db.run, "SELECT madlib_fit('waves', 'watched', 'y', architecture := '[]', epochs := 200)")
        while not fit.done():
            seen.append(status())
            time.sleep(0.01)
        fit.result()

    assert "pgkeras preparing" in seen
    shown = [(int(match[1]), match[2]) for match in map(STATUS.fullmatch, seen) if match]
    assert shown[0][0] < shown[-1][0]
    losses = dict(db.rows("SELECT epoch, value FROM madlib_history('watched') WHERE metric = 'loss'"))
    assert shown == [(epoch, f"{losses[epoch]:.4g}") for epoch, _ in shown]
    assert status() == "mine"

    db.error("SELECT madlib_fit('waves', 'refused', 'y', class_weight := 'balanced')")
    assert status() == "mine"
