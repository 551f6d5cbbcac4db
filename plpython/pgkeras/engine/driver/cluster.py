"""The workers of one job, on every site, as the driver sees them. A lane is one of a site's workers."""

from __future__ import annotations

import json
import math
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Optional

from pgkeras.db import carrier
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.session import Session
from pgkeras.engine.site import steps
from pgkeras.engine.site.child import child
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, Header, Payload

Place = tuple[int, int]
"""A site and a lane."""
Message = tuple[Sequence[tuple[Optional[int], int]], Header]

EVERY_SITE = [(None, 0)]
_REFUSAL_CLASSES = ("0A", "22", "3F", "42", "54", "55")


class Cluster:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.job = secrets.token_hex(8)
        self.places: list[Place] = []
        self.use_gpus = False
        self.messenger = carrier.messenger(session)
        facts = self.exchange([(EVERY_SITE, {"op": "survey"})])
        hosts = [facts[place].header["host"] for place in sorted(facts)]
        sharing = Counter(hosts)
        self.site_count = len(hosts)
        self.sites = list(range(self.site_count))
        """Those on which `open` starts workers."""
        self.cores = max(1, min(frame.header["cores"] // sharing[frame.header["host"]] for frame in facts.values()))
        """Each site's share of its host's cores."""
        self.ranks = [hosts[:number].count(host) for number, host in enumerate(hosts)]
        """Each site's position among those of its host, by which they share its GPUs."""

    def default_threads(self, parallel_work: int) -> int:
        """The site's cores, shared among the shards or models that it can run at once."""
        return max(1, self.cores // math.ceil(parallel_work / self.site_count))

    def open(self, shards: int, models: int = 1, threads: int = 1) -> None:
        """Start the workers that this much work can keep busy, or take those that are there. Does not wait."""
        most = 1 if self.use_gpus else max(1, self.cores // threads)
        self.places = [
            (number, lane)
            for number in self.sites
            for lane in range(min(most, len(range(number, shards, self.site_count)) * models))
        ]
        self.exchange([(self.places, {"op": "open", "keras": True})])

    def prepare(self, threads: int, definition: Header) -> None:
        """Fix the workers' threads, and have them compile a network while the backend packs."""
        self.exchange(
            [
                ([place], {"op": "prepare", "runtime": self.runtime(place[0], threads), "definition": definition})
                for place in self.places
            ]
        )

    def runtime(self, site_number: int, threads: int) -> Header:
        return {"threads": threads, "gpu": self.ranks[site_number] if self.use_gpus else None}

    def broadcast(self, header: Header) -> None:
        self.exchange([(self.places, header)])

    def exchange(self, messages: Sequence[Message], payload: bytes | None = None) -> dict[Place, Frame]:
        """Send at most one message to each place, in one statement. All get the same payload."""
        frames = {}
        for row in self.messenger.run(json.dumps({"job": self.job, "messages": messages}), payload):
            data, start = row["bytes"], 0
            for lane, header, length in json.loads(row["value"]):
                frames[row["site"], lane] = Frame(header, data[start : start + length])
                start += length
        return frames

    def open_here(self) -> None:
        self._here({"op": "open", "keras": False})

    def ask_here(self, header: Header, payload: Payload = b"") -> Frame:
        """Ask this process's own worker, which does the driver's arithmetic."""
        self.open_here()
        return child().ask(self.session, header, payload)

    def close(self, outcome: str) -> None:
        header = {"op": "close", "outcome": outcome, "all": self.use_gpus}
        self._here(header)
        if not dialect(self.session).local_sites:
            self.exchange([(EVERY_SITE, header)])

    def _here(self, header: Mapping[str, object]) -> None:
        steps.exchange(self.session, 0, json.dumps({"job": self.job, "messages": [[EVERY_SITE, header]]}), None)


@contextmanager
def cluster_job(session: Session, use_gpus: bool = False) -> Iterator[Cluster]:
    """Workers for the length of the block, released or ended on every site however it ends."""
    with engine_settings(session):
        cluster = Cluster(session)
        cluster.use_gpus = use_gpus
        try:
            with cluster.messenger.forcing():
                yield cluster
        except BaseException as error:
            refused = isinstance(error, PgKerasError) and error.sqlstate[:2] in _REFUSAL_CLASSES
            with suppress(PgKerasError):  # The first error is the one to report.
                cluster.close("refused" if refused else "failed")
            raise
        cluster.close("done")
