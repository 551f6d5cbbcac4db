"""What the driver sends to a site as a SQL value, and the requests that a site answers without its worker."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Literal, Optional

from pgkeras.spec.messages.codec import JsonObject, Message
from pgkeras.spec.messages.lifecycle import Runtime, Versions
from pgkeras.spec.messages.passes import Cut
from pgkeras.spec.messages.request import Request
from pgkeras.spec.messages.training import Definition

Ending = Literal["done", "refused", "failed"]
"""This says how a job ended. A refusal is an error in what the user gave, which leaves the workers usable."""


@dataclass
class HostFacts(Message):
    """The facts about a host.

    Every version must keep these fields, so that a host with another version can be named.
    """

    host: str
    cores: int
    pgkeras: str


@dataclass
class Survey(Request[HostFacts]):
    pass


@dataclass
class HostReport(Message):
    """What madlib_version shows of a site."""

    host: str
    cores: Optional[int] = None
    pgkeras: Optional[str] = None
    python: Optional[str] = None
    server: Optional[str] = None
    worker_path: Optional[str] = None
    versions: Optional[Versions] = None
    problem: Optional[str] = None
    fix: Optional[str] = None


@dataclass
class Examine(Request[HostReport]):
    pass


@dataclass
class Hold(Request[None]):
    """Hold the addressed worker for the job, starting one if need be. The site does not wait for the import."""

    import_keras: bool


@dataclass
class Prepare(Request[None]):
    """Fix the held worker's runtime, which may take a new worker, and start it compiling, without waiting."""

    runtime: Runtime
    definition: Definition


@dataclass
class Release(Request[None]):
    """End the job on all of the site's workers."""

    ending: Ending
    every_worker: bool
    """This says whether to include the workers that the job does not hold."""


@dataclass
class Address(Message):
    site: Optional[int]
    """None stands for every site."""
    rank: int


@dataclass
class Delivery(Message):
    to: list[Address]
    header: JsonObject
    """This is the header of a request's frame."""


@dataclass
class Exchange(Message):
    """The argument of _pgkeras_exchange. Its payload goes with every delivery."""

    job: str
    deliveries: list[Delivery]


@dataclass
class WorkerReply(Message):
    rank: int
    header: JsonObject
    payload_bytes: int


@dataclass
class Replies(Message):
    """The result of _pgkeras_exchange, beside the payloads joined, and of the aggregates."""

    replies: list[WorkerReply]


@dataclass
class Reader(Message):
    rank: int
    keep_as: Optional[str]
    """The worker keeps the shard's buffers under this name."""


@dataclass
class Feeding(Message):
    """The argument of _pgkeras_fit_step."""

    job: str
    readers: dict[str, list[Reader]]
    """These are the workers that read each shard, by the shard's number."""
    cuts: Optional[dict[str, Cut]] = None
    """If a round trains on less than the whole shard, this has the part to read of each buffer, by its number."""


@dataclass
class FedWorkers(Message):
    """The state of the aggregates."""

    ranks: list[int]
