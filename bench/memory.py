"""Peak resident memory of a connection's server processes and their workers, on a local server."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.database import Database
from bench.processes import dedicated_workers


@contextmanager
def peak_megabytes(database: Database) -> Iterator[dict[str, float]]:
    """Filled in by the end of the block, from the kernel's high-water mark. Workers come and go, so it polls."""
    backend = database.value("SELECT pg_backend_pid()")
    session = database.value("SHOW gp_session_id") if database.is_greenplum else None
    peaks: dict[str, float] = {}
    done = threading.Event()

    def look() -> None:
        for name, pid in [("backend", backend), *(_segment_processes(session) if session else ())]:
            with suppress(OSError, IndexError):
                workers = dedicated_workers(pid)
                for key, each in [(name, pid), *((f"{name}'s worker {n}", each) for n, each in enumerate(workers))]:
                    kilobytes = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{each}/status").read_text())[0])
                    peaks[key] = max(peaks.get(key, 0), kilobytes / 1024)

    def watch() -> None:
        while not done.wait(0.1):
            look()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    yield peaks
    done.set()
    watcher.join()
    look()


def _segment_processes(session: str) -> Iterator[tuple[str, int]]:
    """A Greenplum connection may have several on each segment, known only by their titles."""
    for title in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if match := re.search(rf" con{session} seg(\d+) ", title.read_text(errors="replace")):
                yield f"segment {match[1]}", int(title.parent.name)
