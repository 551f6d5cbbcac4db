"""The SQL functions that run on a site in a fit: they pass requests, weights and buffers to its workers."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pgkeras import requests
from pgkeras.db.session import Row, Session
from pgkeras.engine.site import lifecycle
from pgkeras.engine.site.routes import ROUTER, Recipient
from pgkeras.engine.site.worker import Worker
from pgkeras.protocol import Frame
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.passes import Cut, Feed, Finish, buffer_name
from pgkeras.spec.messages.site import Exchange, FedWorkers, Feeding, Replies, WorkerReply

_MAX_WORKERS = os.cpu_count() or 1


def exchange(session: Session, site: int, request: str | None, payload: bytes | None) -> tuple[str, bytes] | None:
    """Make the deliveries that are for this site. Return their Replies, and their payloads joined."""
    if request is None:
        return None
    parsed = codec.from_text(Exchange, request)
    arrivals = []
    for delivery in parsed.deliveries:
        for address in delivery.to:
            if address.site in (site, None):
                recipient = Recipient(session, parsed.job, site or 0, _checked_rank(address.rank))
                arrivals.append((recipient, ROUTER.read(delivery.header, payload or b"")))

    # Every worker gets its request before any is waited for.
    handled = [(each, ROUTER.handle(each, arrived)) for each, arrived in arrivals]
    replies = [(each.rank, each.worker.collect(session) if each.relayed else reply) for each, reply in handled]
    return _listing(replies), b"".join(frame.payload for _, frame in replies)


def feed(session: Session, state: Row | None, request: str | None, shard: int, n: int, buffer: bytes | None) -> str:
    """Send buffer `n` of a shard, as the transition function. The model stays in the workers, out of the state."""
    feeding = codec.from_text(Feeding, request)
    if str(shard) not in feeding.readers:
        raise requests.malformed("No worker reads that shard.")
    ranks = set(_fed_ranks(state))
    # A buffer outside the round is only sent to be kept.
    cut = None if feeding.cuts is None else feeding.cuts.get(str(n), Cut(0, start=0, stop=0, seed=0))
    for reader in feeding.readers[str(shard)]:
        worker = lifecycle.held_worker(reader.rank, feeding.job)
        send_buffer(session, worker, buffer, reader.keep_as and buffer_name(reader.keep_as, shard, n), cut)
        ranks.add(reader.rank)
    return codec.to_text(FedWorkers(sorted(ranks)))


def send_buffer(
    session: Session, worker: Worker, buffer: bytes | None, keep_as: str | None = None, cut: Cut | None = None
) -> None:
    """Send a buffer.

    This waits only for the previous one, so the backend reads the next while the worker has this one.
    """
    worker.post(session, Feed(keep_as, buffer or b"", cut))
    worker.collect(session, leave=1)


def finish_pass(session: Session, state: Row | None) -> str:
    """Return the Replies of the workers that were fed, as the aggregate's final function."""
    workers = {rank: lifecycle.existing_worker(rank) for rank in _fed_ranks(state)}
    for worker in workers.values():
        worker.post(session, Finish())
    return _listing([(rank, worker.collect(session)) for rank, worker in workers.items()])


def _listing(replies: Sequence[tuple[int, Frame]]) -> str:
    return codec.to_text(Replies([WorkerReply(rank, frame.header, len(frame.payload)) for rank, frame in replies]))


def _checked_rank(number: int) -> int:
    """Check a rank, since a connection has at most one worker for each of the host's cores."""
    if not 0 <= number < _MAX_WORKERS:
        raise requests.malformed("There is no such worker.")
    return number


def _fed_ranks(state: Row | None) -> list[int]:
    return codec.from_text(FedWorkers, state["value"]).ranks if state else []
