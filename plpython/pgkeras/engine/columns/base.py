"""What the backend needs of every kind of column. A kind's module has one instance, named KIND."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.survey import Census, CensusRequest
from pgkeras.spec.columns.base import Feature, Part, Target

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFeature = TypeVar("AnyFeature", bound=Feature)
AnyTarget = TypeVar("AnyTarget", bound=Target)

Report = Mapping[str, Any]
"""What the kind's measurer in one shard's worker found."""

ALL_NULL = "NULL in every row"
CONSTANT = "constant"
ROW_NUMBER = "a row number"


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
    for_default_network: bool = False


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


class Kind(ABC, Generic[AnyPart]):
    @abstractmethod
    def field_sql(self, session: Session, part: AnyPart, column: Column) -> str:
        """The column's bytes in a record: a fixed number of them, which no setting or collation changes."""

    def check_type(self, part: AnyPart, column: Column, relation: Relation) -> None:
        """Refuse a column whose type, which may have changed since training, cannot be read as this part."""

    def settle(self, session: Session, part: AnyPart, reports: Sequence[Report]) -> AnyPart:
        """The part with what the training rows tell, such as its scale."""
        return part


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

    def unseen_sql(self, feature: AnyFeature, column: Column) -> str | None:
        """A condition for the values that training never saw, if they are worth a notice."""
        return None


class TargetKind(Kind[AnyTarget]):
    def profile(self, session: Session, source: Source, task: str | None, rows: int) -> TargetProfile | None:
        """None if the source's target is of another kind."""
        return None
