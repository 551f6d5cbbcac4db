"""A site's part in a fit: passes requests, weights and buffers from SQL to its workers.

Any role can call these functions with any request, so they allow only operations that are safe for any role.
"""

from __future__ import annotations

import json
import os
import platform
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import pgkeras
from pgkeras import errors, limits, requests
from pgkeras.db.session import Row, Session
from pgkeras.engine.site import custom
from pgkeras.engine.site.child import Child, child, children, retire
from pgkeras.entry import reply
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, Header
from pgkeras.settings import read_settings
from pgkeras.spec import records
from pgkeras.spec.recipe import Recipe

__all__ = ["Session", "exchange", "feed", "finish_pass", "reply"]

_ANSWERED = {"define", "use_data", "initialise", "begin", "put", "get", "gpus"}


def exchange(session: Session, site: int, request: str | None, payload: bytes | None) -> tuple[str, bytes] | None:
    """Deliver the messages for this site. Returns [lane, header, payload length] for each, and the payloads joined."""
    if request is None:
        return None
    parsed = requests.parse(request)
    with requests.well_formed():
        job = str(parsed["job"])
        messages = [
            (_lane(lane), _header(header))
            for places, header in parsed["messages"]
            for to, lane in places
            if to in (site, None)
        ]
    frames = [_deliver(session, job, lane, header, payload or b"") for lane, header in messages]
    replies = [
        (lane, _held(lane, job).collect(session) if frame is None else frame)
        for (lane, _), frame in zip(messages, frames)
    ]
    listing = [[lane, frame.header, len(frame.payload)] for lane, frame in replies]
    return json.dumps(listing), b"".join(frame.payload for _, frame in replies)


def feed(session: Session, state: Row | None, request: str | None, shard: int, n: int, buffer: bytes | None) -> str:
    """The transition function: the state is only the list of lanes, and the model stays in the workers."""
    parsed = requests.parse(request)
    with requests.well_formed():
        lanes = {_lane(lane): kept_as for lane, kept_as in parsed["lanes"][str(shard)]}
    for lane, kept_as in lanes.items():
        send_buffer(session, _held(lane, parsed["job"]), buffer, kept_as and f"{kept_as} {n}")
    return json.dumps(sorted({*_fed_lanes(state), *lanes}))


def send_buffer(session: Session, worker: Child, buffer: bytes | None, name: str | None = None) -> None:
    worker.post(session, {"op": "feed", "name": name}, buffer or b"")
    worker.collect(session, leave=1)


def finish_pass(session: Session, state: Row | None) -> str:
    """The final function: [lane, totals] for each lane that was fed."""
    lanes = _fed_lanes(state)
    for lane in lanes:
        if lane not in children:
            raise _lost()
        children[lane].post(session, {"op": "finish"})
    return json.dumps([[lane, children[lane].collect(session).header] for lane in lanes])


def configure(session: Session, lane: int, runtime: Header) -> bool:
    """Fix a worker's threads and GPU. TensorFlow allows that once, so returns False if it takes a new worker."""
    request = _configuration(runtime)
    if child(lane).ask(session, request).header["accepted"]:
        return True
    retire(lane)
    child(lane).ask(session, request)
    return False


def host_facts() -> Header:
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # A container's quota, where there is one.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, max(1, int(quota) // int(period)))
    return {"host": socket.gethostname(), "cores": cores}


def examine(session: Session) -> Header:
    """What madlib_version shows of this site. A broken worker is a finding, not an error."""
    facts = {**host_facts(), "pgkeras": pgkeras.__version__, "python": platform.python_version()}
    facts["server"] = session.value("SELECT split_part(version(), ' on ', 1)")
    try:
        facts["worker_path"] = read_settings().worker_python
        worker = Child()  # A new one, since the files may have changed under an old one.
        try:
            facts.update(worker.ask(session, {"op": "versions"}).header)
        finally:
            worker.stop()
    except PgKerasError as error:
        if error.sqlstate == errors.QUERY_CANCELED:
            raise
        facts["problem"] = error.one_line
        facts["fix"] = 'Run "pgkeras install" on that host.' if "doctor" in (error.hint or "doctor") else error.hint
    return facts


def _lane(number: Any) -> int:
    """A connection has at most a worker for each of the host's cores."""
    if type(number) is not int or not 0 <= number < (os.cpu_count() or 1):
        raise requests.malformed("There is no such lane.")
    return number


def _header(header: Header) -> Header:
    if header["op"] not in _ANSWERED and header["op"] not in _SITE_OPERATIONS:
        raise requests.malformed(f'"{header["op"]}" is not a request that a site takes.')
    return header


def _configuration(runtime: Header) -> Header:
    with requests.well_formed():
        if not 1 <= runtime["threads"] <= limits.MAX_THREADS:
            raise requests.malformed(f"The limit is {limits.MAX_THREADS} threads.")
        return {"op": "configure", "threads": runtime["threads"], "gpu": runtime["gpu"]}


def _fed_lanes(state: Row | None) -> list[int]:
    with requests.well_formed():
        return [_lane(lane) for lane in requests.parse(state["value"])] if state else []


def _deliver(session: Session, job: str, lane: int, header: Header, payload: bytes) -> Frame | None:
    """The reply, or None if the worker will give it: all lanes get their requests before any is waited for."""
    operation = header["op"]
    if operation == "define":
        _supply_functions(session, _held(lane, job), header)
    if operation in _ANSWERED:
        _held(lane, job).post(session, header, payload)
        return None
    return Frame(_SITE_OPERATIONS[operation](session, job, lane, header) or {})


def _open(session: Session, job: str, lane: int, header: Header) -> None:
    """Hold the lane's worker for a job. It imports Keras while the backend reads the table."""
    former, request = children.get(lane), {"op": "open", "keras": header["keras"]}
    if former and former.job == job:
        return
    if former and (former.job or former.busy):
        retire(lane)
    worker = child(lane)
    worker.job = job
    if worker is not former:
        worker.born_in_job = job
    worker.post(session, request)


def _prepare(session: Session, job: str, lane: int, header: Header) -> None:
    """Set the runtime, and start on the first network without waiting for it."""
    worker = _held(lane, job)
    if worker.born_in_job == job:
        worker.post(session, _configuration(header["runtime"]))
    elif not configure(session, lane, header["runtime"]):
        _open(session, job, lane, {"keras": True})
        children[lane].born_in_job = job
    _supply_functions(session, children[lane], header)
    children[lane].post(session, {"op": "prepare", "definition": header["definition"]})


def _supply_functions(session: Session, worker: Child, header: Header) -> None:
    with requests.well_formed():
        recipe = records.load(Recipe, header["definition"]["recipe"])
    custom.hand_over(session, worker, recipe)


def _close(session: Session, job: str, lane: int, header: Header) -> None:
    """Release the job's workers. After a failure, only one that was there before and is at rest may stay."""
    for number, worker in list(children.items()):
        if worker.job != job and not (header["all"] or header["outcome"] == "failed"):
            continue
        with suppress(PgKerasError):
            worker.catch_up(session)
        failed = header["outcome"] == "failed" or (header["outcome"] == "refused" and worker.born_in_job == job)
        if failed or worker.busy or not worker.usable or worker.ask(session, {"op": "close"}).header["spent"]:
            retire(number)
        worker.job = None


def _held(lane: int, job: str) -> Child:
    worker = children.get(lane)
    if worker is None or worker.job != job:
        raise _lost()
    return worker


def _lost() -> PgKerasError:
    return PgKerasError(errors.WORKER_FAILED, f"the pgkeras worker on host {socket.gethostname()} was lost in mid-fit")


_SITE_OPERATIONS: dict[str, Any] = {
    "survey": lambda *_: host_facts(),
    "examine": lambda session, *_: examine(session),
    "open": _open,
    "prepare": _prepare,
    "close": _close,
}
