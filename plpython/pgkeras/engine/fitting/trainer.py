"""The steps that a task gives the pipeline for one fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from pgkeras.db.models import Model
from pgkeras.db.names import Destination
from pgkeras.db.session import Row
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.learner import Epoch, Learner, State
from pgkeras.engine.packing.pack import Packed
from pgkeras.spec.encoding import Encoding


@dataclass(frozen=True)
class Fitted:
    """A trained model that is not yet stored."""

    model: Model
    state: State
    source: str
    result: Row
    """This is what the SQL function returns, apart from the model's name, the task and the seconds."""
    arguments: Row
    """The summary stores these arguments, to say how the model was trained."""
    history: list[Row]
    best_weights: Sequence[bytes] = ()
    """If the model was trained on past its best epoch, these are the weights that a warm start goes on from."""
    can_train_on: bool = True
    """Only a model that a warm start can train further gets a table for its optimizer's state."""
    groups: Sequence[Row] = ()
    """With group_by, these are the further rows of the model's table, which have the groups' own weights."""

    @property
    def all_weights(self) -> list[bytes]:
        return [*self.state.weights, *filter(None, (group["model_weights"] for group in self.groups))]


@dataclass(frozen=True)
class Snapshot:
    """A learner as it was after one epoch."""

    learner: Learner
    epoch: Epoch
    state: State
    encoding: Encoding


class Trainer(ABC):
    """A task's steps for one fit. The pipeline calls the abstract methods once each, in this order."""

    use_gpus = False

    @abstractmethod
    def claim(self) -> Destination:
        """Take the model's name, or refuse it. A fit that stores nothing skips this step."""

    @abstractmethod
    def survey(self, cluster: Cluster, until_packed: ExitStack) -> int:
        """Look at the source, and return the number of shards. A copy of the source belongs in `until_packed`."""

    @abstractmethod
    def pack(self, packed: Packed) -> None: ...

    @abstractmethod
    def measure(self) -> None:
        """Complete the encoding from the packed rows."""

    @abstractmethod
    def runs(self) -> Iterator[Run]:
        """Yield each run. The pipeline finishes it before it asks for the next, which may depend on its learners.

        A resumed fit repeats this method, so the runs must follow from the rows, the arguments and the earlier runs.
        """

    @abstractmethod
    def finish(self) -> Fitted: ...

    def gives_model(self, run: Run) -> bool:
        """Return whether an epoch of the run can stand in for the model of an unfinished fit."""
        return True

    def interim(self, snapshot: Snapshot) -> Fitted:
        """Return a usable model from an epoch of the unfinished fit. Only a task of madlib_train needs this."""
        raise NotImplementedError
