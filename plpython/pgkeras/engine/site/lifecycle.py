"""The lives of this process's workers, one for each lane. Lane 0 also serves predictions.

                            hold
    (none) ───────▶ IDLE ─────────▶ HELD
            start    │   ◀─────────  │
                     │    release    │
                     └───▶ ENDED ◀───┘

A worker takes one of the host's slots as it starts, and keeps it until its process ends. It ends:

- by itself, after `idle_seconds` in IDLE, or with its backend;
- when a cancel, a broken socket or a lack of memory leaves its state in doubt (Worker kills it);
- when its job fails, or when it has grown (`release`);
- when a job needs another runtime (`configure`), or finds it left over from a job that never ended (`hold`).

Whoever next needs the lane of an ended worker starts a new one.
"""

from __future__ import annotations

import socket
from contextlib import suppress

from pgkeras import errors, limits, requests
from pgkeras.db.session import Session
from pgkeras.engine.site.worker import Phase, Worker
from pgkeras.errors import PgKerasError
from pgkeras.spec.messages.lifecycle import CloseJob, Configure, OpenJob, Runtime
from pgkeras.spec.messages.site import Ending

_workers: dict[int, Worker] = {}


def worker(lane: int = 0) -> Worker:
    """The lane's worker, started if it has none."""
    current = _workers.get(lane)
    if current is None or current.phase is Phase.ENDED:
        return _restart(lane)
    return current


def resting_worker() -> Worker:
    """Lane 0's worker, or a new one if a failed statement left that in the middle of something."""
    current = worker()
    if current.busy and current.job is None:
        return _restart(0)
    return current


def existing_worker(lane: int) -> Worker:
    """For the end of a pass, which a new worker would know nothing of."""
    if lane not in _workers:
        raise _lost()
    return _workers[lane]


def held_worker(lane: int, job: str) -> Worker:
    current = existing_worker(lane)
    if current.job != job:
        raise _lost()
    return current


def hold(session: Session, lane: int, job: str, import_keras: bool) -> Worker:
    """Does not wait, so the worker imports Keras while the backend reads the table."""
    current = _workers.get(lane)
    if current is not None and current.job == job:
        return current
    if current is None or current.phase is not Phase.IDLE or current.busy:
        current = _restart(lane)
        current.new_for_job = job
    current.job = job
    current.post(session, OpenJob(import_keras))
    return current


def configure(session: Session, lane: int, runtime: Runtime) -> None:
    """Fix a worker's threads and GPU. TensorFlow allows that once, so it may take a new worker, which is IDLE."""
    request = _checked(runtime)
    if not worker(lane).ask(session, request).accepted:
        _restart(lane).ask(session, request)


def configure_held(session: Session, lane: int, job: str, runtime: Runtime) -> Worker:
    """The same for a job, which holds the new worker in turn."""
    current = held_worker(lane, job)
    if current.new_for_job == job:  # It cannot refuse, so there is no need to wait for its import.
        current.post(session, _checked(runtime))
        return current
    configure(session, lane, runtime)
    configured = hold(session, lane, job, import_keras=True)
    if configured is not current:
        configured.new_for_job = job
    return configured


def release(session: Session, job: str, ending: Ending, every_worker: bool) -> None:
    for lane, current in list(_workers.items()):
        if current.job == job or every_worker or ending == "failed":
            with suppress(PgKerasError):
                current.catch_up(session)
            if not _may_stay(current, job, ending) or current.ask(session, CloseJob()).spent:
                _end(lane)
            current.job = None


def _may_stay(current: Worker, job: str, ending: Ending) -> bool:
    """A refused job leaves only the workers that were there before it, and a failed one leaves none."""
    if ending == "failed" or (ending == "refused" and current.new_for_job == job):
        return False
    return current.alive and not current.busy


def _restart(lane: int) -> Worker:
    _end(lane)
    _workers[lane] = Worker()
    return _workers[lane]


def _end(lane: int) -> None:
    if lane in _workers:
        _workers.pop(lane).kill()


def _checked(runtime: Runtime) -> Configure:
    if not 1 <= runtime.threads <= limits.MAX_THREADS:
        raise requests.malformed(f"The limit is {limits.MAX_THREADS} threads.")
    return Configure(runtime)


def _lost() -> PgKerasError:
    return PgKerasError(errors.WORKER_FAILED, f"the pgkeras worker on host {socket.gethostname()} was lost in mid-fit")
