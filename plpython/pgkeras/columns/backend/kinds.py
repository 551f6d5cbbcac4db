"""What the backend needs of every kind of column. A kind's module has one instance, named KIND."""

from __future__ import annotations

import functools
import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from pgkeras.columns.registry import FEATURE_KINDS, TARGET_KINDS
from pgkeras.columns.spec import Bounds, Feature, Part, Target
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.profile.survey import Census, CensusRequest
from pgkeras.spec.calls import Call

if TYPE_CHECKING:
    from pgkeras.engine.profile.source import Source
    from pgkeras.spec.network.topology import Output

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFeature = TypeVar("AnyFeature", bound=Feature)
AnyTarget = TypeVar("AnyTarget", bound=Target)

Report = Mapping[str, Any]
"""What the kind's measurer in one shard's worker found."""

ALL_NULL = "NULL in every row"
NO_TEXT = "NULL or empty in every row"
CONSTANT = "constant"
ROW_NUMBER = "a row number"
UNIQUE_TEXT = "text that is nearly unique per row"

_LAST_WORD_OF_A_KEY = re.compile(r"((^|[^A-Za-z])(?i:id|key|code|zip|zipcode|postcode|sku)|[a-z](Id|ID|Key|Code))$")


@dataclass(frozen=True)
class Candidate:
    """A column that may become a feature, and what is wanted of it."""

    column: Column
    source: Source
    rows: int
    named: bool
    """Whether the caller asked for it."""
    choice: str | None = None
    """Its word in the argument `encoding`."""
    for_ensemble: bool = False
    """Whether the network will be the default one, which also takes ranks and codes."""
    peers: int = 1
    """How many candidates there are."""
    has_stated_inputs: bool = False
    """Whether the caller's network says how wide its inputs are."""
    shows_any_null: bool = False
    """Whether the network must be able to tell a NULL, though the table has none."""
    encoder: str | None = None
    """The pretrained one that the argument `encoding` names for it."""

    @property
    def is_named_like_a_key(self) -> bool:
        """As user_id, movieId and zip are."""
        return _LAST_WORD_OF_A_KEY.search(self.column.name) is not None


@dataclass(frozen=True)
class Verdict:
    feature: Feature | None
    """None if the column cannot be used even when asked for."""
    objection: str | None = None
    """Why it is left out by default."""


@dataclass(frozen=True)
class TargetProfile:
    target: Target
    rows: int
    class_rows: Sequence[int] = ()
    extent: Bounds | None = None
    """The least and the greatest of a regression's values."""
    new_labels: Sequence[str] = ()
    """In a warm start, those that the model lacks."""


class Answer(NamedTuple):
    """A prediction in SQL."""

    sql_type: str
    sql: str
    """Makes it from `answer`, the worker's float8 for the row, or its float8[]."""


class Kind(ABC, Generic[AnyPart]):
    @abstractmethod
    def field_sql(self, session: Session, part: AnyPart, column: Column) -> str:
        """The column's bytes in a record: a fixed number, but for a text. No setting or collation changes them."""

    def check_type(self, part: AnyPart, column: Column, relation: Relation) -> None:
        """Refuse a column whose type, which may have changed since training, cannot be read as this part."""

    def settle(self, session: Session, part: AnyPart, reports: Sequence[Report]) -> AnyPart:
        """The part with what the training rows tell, such as its scale."""
        return part

    def unseen_sql(self, part: AnyPart, column: Column) -> str | None:
        """A condition for the values that training never saw, if they are worth a notice."""
        return None


class FeatureKind(Kind[AnyFeature]):
    CHOICES: ClassVar[tuple[str, ...]] = ()
    """The words in the argument `encoding` that it answers to."""

    @abstractmethod
    def takes(self, candidate: Candidate) -> bool:
        """From the column's type and the caller's choice alone."""

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        """The SQL of the facts that it wants from the first scan, by name."""
        return {}

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        """What it wants counted in the second scan."""
        return None

    @abstractmethod
    def judge(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        """The feature, as yet unsettled. It may be of another kind."""


class TargetKind(Kind[AnyTarget]):
    ANSWERS_WITH_ARRAY: ClassVar[bool] = False
    """Whether an answer is made of all the output's values, rather than of one number."""

    def profile(self, session: Session, source: Source, task: str | None, rows: int) -> TargetProfile | None:
        """None if the source's target is of another kind."""
        return None

    def profile_again(self, session: Session, source: Source, target: AnyTarget, rows: int) -> TargetProfile:
        """For a warm start."""
        return TargetProfile(target, rows)

    def output_layer(self, target: AnyTarget, loss: Call | None) -> tuple[int, str]:
        """The units and the activation to put after the hidden layers."""
        return target.width, "linear"

    def default_loss(self, target: AnyTarget, output: Output) -> Call:
        return Call("mse")

    def checked_loss(self, target: AnyTarget, output: Output, loss: Call) -> Call:
        """The caller's loss, told whether it gets logits."""
        return loss

    def linked_to(self, target: AnyTarget, output: Output, loss: Call) -> AnyTarget:
        """The target, knowing how this output becomes probabilities."""
        return target

    def in_reach(self, target: AnyTarget, output: Output, loss: Call) -> AnyTarget:
        """The settled target, on a scale that the output can give and the loss can judge."""
        return target

    def check_reach(self, session: Session, target: AnyTarget, extent: Bounds, output: Output, loss: Call) -> None:
        """Refuse values that the loss cannot judge, and warn of those that the output cannot give."""

    def labels(self, session: Session, target: AnyTarget) -> Sequence[str | None]:
        """What its probabilities are of, as this connection would cast that to text. A regression has none."""
        return ()

    @abstractmethod
    def answer(self, session: Session, target: AnyTarget) -> Answer: ...

    @abstractmethod
    def answer_text(self, target: AnyTarget, numbers: Sequence[float], labels: Sequence[str | None]) -> str | None:
        """The same for one row, as text, from the worker's numbers and the result of `labels`."""


def kind_of(part: Part) -> Kind[Any]:
    kind: Kind[Any] = _named(part.KIND)
    return kind


def target_kind_of(target: Target) -> TargetKind[Any]:
    kind: TargetKind[Any] = _named(target.KIND)
    return kind


def feature_kinds() -> list[FeatureKind[Any]]:
    return [_named(name) for name in FEATURE_KINDS]


def target_kinds() -> list[TargetKind[Any]]:
    return [_named(name) for name in TARGET_KINDS]


@functools.cache
def _named(name: str) -> Any:
    return importlib.import_module(f"pgkeras.columns.{name}.backend").KIND
