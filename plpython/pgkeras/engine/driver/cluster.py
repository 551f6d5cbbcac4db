"""The workers of one job, on every site, as the driver sees them."""

from __future__ import annotations

import json
import math
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.session import Session
from pgkeras.engine.driver.hosts import survey
from pgkeras.engine.driver.messengers import Messengers
from pgkeras.engine.site import custom, lifecycle
from pgkeras.engine.site.worker import Worker
from pgkeras.errors import SERIALIZATION_FAILURE, PgKerasError
from pgkeras.protocol import Frame, Payload
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.lifecycle import Runtime
from pgkeras.spec.messages.request import Reply, Request
from pgkeras.spec.messages.site import Address, Delivery, Ending, Exchange, Hold, Prepare, Release, Replies
from pgkeras.spec.messages.training import Definition
from pgkeras.spec.recipe import Recipe


class Place(NamedTuple):
    """Where one worker is."""

    site: int
    rank: int


class Cluster:
    def __init__(self, session: Session, use_gpus: bool) -> None:
        self.session = session
        self.use_gpus = use_gpus
        self.is_long = False
        """The workers get this as Runtime.is_long."""
        self.job = secrets.token_hex(8)
        self.messengers = Messengers(session)
        self.places: list[Place] = []
        """These are the places of the workers that `open` last chose."""

        facts = survey(session, self.messengers.to(None))
        hosts = [each.host for each in facts]
        sites_on_host = Counter(hosts)
        self.site_count = len(hosts)
        self.sites = list(range(self.site_count))
        """These are the sites on which `open` starts workers."""
        self.cores = max(1, min(each.cores // sites_on_host[each.host] for each in facts))
        """This is each site's share of its host's cores."""
        self._positions_on_host = [hosts[:site].count(host) for site, host in enumerate(hosts)]

    def default_threads(self, parallel_work: int) -> int:
        """Return the site's cores, divided among the shards or models that it can run at once."""
        return max(1, self.cores // math.ceil(parallel_work / self.site_count))

    def runtime(self, site: int, threads: int) -> Runtime:
        return Runtime(threads, self._positions_on_host[site] if self.use_gpus else None, self.is_long)

    def open(self, shards: int, models: int = 1, threads: int = 1, import_keras: bool = True) -> None:
        """Start the workers that this much work can keep busy, or take those that are there, without waiting."""
        dialect(self.session).require_whole_view(self.session, "this function")
        most_workers = 1 if self.use_gpus else max(1, self.cores // threads)
        self.places = []
        for site in self.sites:
            shards_on_site = len(range(site, shards, self.site_count))
            workers = min(most_workers, shards_on_site * models)
            self.places.extend(Place(site, rank) for rank in range(workers))
        self.ask(self.places, Hold(import_keras))

    @contextmanager
    def widened(self, shards: int, threads: int) -> Iterator[None]:
        """Use the workers for other shards within the block. The job goes on holding them."""
        places = self.places
        self.open(shards, threads=threads)
        yield
        self.places = places

    def prepare(self, threads: int, definition: Definition) -> None:
        """Fix the workers' threads, and have them compile a network, without waiting for that."""
        self.ask_each({place: Prepare(self.runtime(place.site, threads), definition) for place in self.places})

    def ask(self, places: Sequence[Place], request: Request[Reply]) -> dict[Place, Reply]:
        """Make one request of several workers, in one statement."""
        return self.ask_each(dict.fromkeys(places, request))

    def ask_each(self, requests: Mapping[Place, Request[Reply]]) -> dict[Place, Reply]:
        """Make a separate request of each worker, in one statement. Any payloads must be the same.

        Every site that the statement reaches gets all of it, so equal requests are sent once.
        """
        distinct = {id(request): request for request in requests.values()}
        sent = {number: request.to_frame() for number, request in distinct.items()}
        texts = {number: json.dumps(frame.header) for number, frame in sent.items()}
        places_by_text = defaultdict(list)
        for place, request in requests.items():
            places_by_text[texts[id(request)]].append(place)
        payload = next((frame.payload for frame in sent.values()), b"")
        sites = self.messengers.reach({place.site for place in requests}, self.site_count, len(payload))
        deliveries = [Delivery(_addresses(places, sites), json.loads(text)) for text, places in places_by_text.items()]
        frames = self._exchange(deliveries, payload, sites if len(sites) < self.site_count else None)
        return {place: request.read_reply(frames[place]) for place, request in requests.items()}

    def ask_every_site(self, request: Request[Reply]) -> list[Reply]:
        """Make one request of every site, and return the replies in the order of the sites."""
        frames = self._exchange([Delivery([Address(site=None, rank=0)], request.to_frame().header)])
        return [request.read_reply(frames[place]) for place in sorted(frames)]

    def hold_here(self, import_keras: bool = False) -> Worker:
        """Hold this backend's first worker, which does the driver's arithmetic."""
        return lifecycle.hold(self.session, 0, self.job, import_keras)

    def ask_here(self, request: Request[Reply], functions_of: Recipe | None = None) -> Reply:
        """Make a request of this backend's worker. `functions_of` is a recipe whose custom functions it may need."""
        worker = self.hold_here(request.NEEDS_KERAS)
        if functions_of is not None:
            custom.hand_over(self.session, worker, functions_of)
        return worker.ask(self.session, request)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Use the workers within one transaction. If the block fails, they are released or ended on every site."""
        try:
            with self.messengers.in_use():
                yield
        except BaseException as error:
            refused = isinstance(error, PgKerasError) and (
                error.blames_input or error.sqlstate == SERIALIZATION_FAILURE
            )
            with suppress(PgKerasError):  # The first error is the one to report.
                self.close("refused" if refused else "failed")
            raise

    def close(self, ending: Ending) -> None:
        lifecycle.release(self.session, self.job, ending, every_worker=self.use_gpus)
        if not dialect(self.session).local_sites:
            self.ask_every_site(Release(ending, every_worker=self.use_gpus))

    def _exchange(
        self, deliveries: list[Delivery], payload: Payload = b"", sites: Sequence[int] | None = None
    ) -> dict[Place, Frame]:
        frames = {}
        for row in self.messengers.to(sites).run(codec.to_text(Exchange(self.job, deliveries)), payload or None):
            start = 0
            for reply in codec.from_text(Replies, row["value"]).replies:
                end = start + reply.payload_bytes
                frames[Place(row["site"], reply.rank)] = Frame(reply.header, row["bytes"][start:end])
                start = end
        return frames


def _addresses(places: Sequence[Place], reached: Sequence[int]) -> list[Address]:
    """Return the workers' addresses. One stands for the same rank on all the sites reached, so the list stays short."""
    sites_with_rank = Counter(place.rank for place in places)
    everywhere = [rank for rank, count in sites_with_rank.items() if count == len(reached)]
    return [Address(None, rank) for rank in everywhere] + [
        Address(*place) for place in places if place.rank not in everywhere
    ]


@contextmanager
def cluster_job(session: Session, use_gpus: bool = False) -> Iterator[Cluster]:
    """Hold workers for the length of the block, and release or end them on every site however it ends."""
    with engine_settings(session):
        cluster = Cluster(session, use_gpus)
        with cluster.in_use():
            yield cluster
        cluster.close("done")
