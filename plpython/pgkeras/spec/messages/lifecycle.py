"""What a site tells its worker as a job begins and ends."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Optional

from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Request


@dataclass
class Runtime(Message):
    """What TensorFlow lets a process choose only once."""

    threads: int
    gpu: Optional[int]
    """This is the site's position among those of its host, by which they share its GPUs. None means the CPU."""
    is_long: bool = False
    """For a long fit XLA takes twice as long to compile, and makes the steps a tenth faster."""


@dataclass
class Configured(Message):
    accepted: bool
    """This is false if TensorFlow has already started with other settings."""


@dataclass
class Configure(Request[Configured]):
    runtime: Runtime


@dataclass
class OpenJob(Request[None]):
    """Begin a job. Until CloseJob, the worker does not end of idleness."""

    import_keras: bool


@dataclass
class Closed(Message):
    spent: bool
    """This says whether the worker has grown so much that it should be ended."""


@dataclass
class CloseJob(Request[Closed]):
    """Forget everything of the job."""


@dataclass
class Versions(Message):
    worker_python: str
    keras: str
    tensorflow: str
    gpus: int


@dataclass
class ReportVersions(Request[Versions]):
    pass
