"""The lives of this process's workers, which are numbered by rank. Rank 0 also serves what shared.py does not.

                            hold
    (none) ───────▶ IDLE ─────────▶ HELD
            start    │   ◀─────────  │
                     │    release    │
                     └───▶ ENDED ◀───┘

A worker waits for one of the host's slots before it starts, and keeps it until its process ends. It ends:

- by itself, after `idle_seconds` in IDLE;
- when its backend ends, which the fork server sees;
- by itself, when it is IDLE and another backend waits for a slot;
- when a cancel, a broken socket or a lack of memory leaves its state in doubt (Worker kills it);
- when its job fails, or when it has grown (`release`);
- when a job needs another runtime (`configure`), or finds it left over from a job that never ended (`hold`).

Whoever next needs the rank of an ended worker starts a new one.
"""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pgkeras import errors, limits, requests
from pgkeras.db.session import Session
from pgkeras.engine.site.worker import Phase, Worker
from pgkeras.errors import PgKerasError
from pgkeras.settings import read_settings
from pgkeras.spec.messages.lifecycle import CloseJob, Configure, OpenJob, Runtime
from pgkeras.spec.messages.site import Ending

_workers: dict[int, Worker] = {}


@contextmanager
def borrowed(session: Session) -> Iterator[Worker]:
    """Lend worker 0 for requests outside a job. It is a new one if a failed statement left the old one in doubt."""
    current = _workers.get(0)
    if current is None or not _may_be_borrowed(current):
        current = _restart(session, 0, import_keras=False)
    try:
        if current.left_running:
            current.finish_left_running(session)
        yield current
    finally:
        if 0 in _workers:  # The worker may have been replaced by now.
            _workers[0].unclaim()


def _may_be_borrowed(current: Worker) -> bool:
    if current.phase is not Phase.IDLE:
        return current.phase is Phase.HELD
    return (current.left_running or not current.busy) and current.claim()


def existing_worker(rank: int) -> Worker:
    """Return the worker, but never start one, since a new one would know nothing of the pass that is ending."""
    if rank not in _workers:
        raise _lost()
    return _workers[rank]


def held_worker(rank: int, job: str) -> Worker:
    current = existing_worker(rank)
    if current.job != job:
        raise _lost()
    return current


def hold(session: Session, rank: int, job: str, import_keras: bool) -> Worker:
    """Hold a worker for a job. This does not wait, so the worker imports Keras while the backend reads the table."""
    current = _workers.get(rank)
    if current is not None and current.job == job:
        return current
    if current is None or not _may_be_held(current, import_keras):
        current = _restart(session, rank, import_keras)
        current.new_for_job = job
    current.job = job
    current.post(session, OpenJob(import_keras))
    current.unclaim()
    return current


def _may_be_held(current: Worker, needs_keras: bool) -> bool:
    # If the fork server imports Keras in place of this worker, no later connection has to.
    is_suited = current.forked_with_keras or not needs_keras
    return is_suited and current.phase is Phase.IDLE and not current.busy and current.claim()


def configure(session: Session, rank: int, runtime: Runtime) -> None:
    """Fix a held or borrowed worker's threads and GPU. TensorFlow allows that once, so it may take a new worker."""
    request = _checked(runtime)
    if not existing_worker(rank).ask_patiently(session, request).accepted:
        _restart(session, rank, import_keras=True).ask_patiently(session, request)


def configure_held(session: Session, rank: int, job: str, runtime: Runtime) -> Worker:
    """Fix the threads and the GPU of a job's worker. If that takes a new worker, the job holds the new one."""
    current = held_worker(rank, job)
    # A new worker cannot refuse the runtime, so there is no need to wait for its import.
    if current.new_for_job == job:
        current.post(session, _checked(runtime))
        return current
    configure(session, rank, runtime)
    configured = hold(session, rank, job, import_keras=True)
    if configured is not current:
        configured.new_for_job = job
    return configured


def release(session: Session, job: str, ending: Ending, every_worker: bool) -> None:
    for rank, current in list(_workers.items()):
        if current.job == job or every_worker or ending == "failed":
            with suppress(PgKerasError):
                current.catch_up(session)
            if not _may_stay(current, job, ending) or current.ask(session, CloseJob()).spent:
                _end(rank)
            current.job = None
            current.unclaim()


def _may_stay(current: Worker, job: str, ending: Ending) -> bool:
    """Return whether a worker outlives its job.

    A refused job leaves only older workers, and a failed job leaves none.
    """
    if ending == "failed" or (ending == "refused" and current.new_for_job == job):
        return False
    return current.alive and not current.busy and current.claim()


def _restart(session: Session, rank: int, import_keras: bool) -> Worker:
    _end(rank)
    _workers[rank] = Worker(session, read_settings(), import_keras)
    return _workers[rank]


def _end(rank: int) -> None:
    if rank in _workers:
        _workers.pop(rank).kill()


def _checked(runtime: Runtime) -> Configure:
    if not 1 <= runtime.threads <= limits.MAX_THREADS:
        raise requests.malformed(f"The limit is {limits.MAX_THREADS} threads.")
    return Configure(runtime)


def _lost() -> PgKerasError:
    return PgKerasError(errors.WORKER_FAILED, f"the pgkeras worker on host {socket.gethostname()} was lost in mid-fit")
