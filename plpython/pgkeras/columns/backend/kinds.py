"""What the backend needs of every kind of column. A kind's module has one instance, named KIND."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from pgkeras.columns.registry import FEATURE_KINDS, TARGET_KINDS, kind_module
from pgkeras.columns.spec import Bounds, Feature, Part, Target
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census, CensusRequest
from pgkeras.spec.calls import Call

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source
    from pgkeras.spec.network.topology import Output

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFeature = TypeVar("AnyFeature", bound=Feature)
AnyTarget = TypeVar("AnyTarget", bound=Target)

Report = Mapping[str, Any]
"""A report has the statistics that a kind's measurer found in one shard."""

ALL_NULL = "NULL in every row"
NO_TEXT = "NULL or empty in every row"
CONSTANT = "constant"
PRIMARY_KEY = "the primary key"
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
    """This says whether the caller asked for the column."""
    choice: str | None = None
    """This is the column's word in the argument `encoding`."""
    for_ensemble: bool = False
    """This says whether the network will be the default one, which also takes ranks and codes."""
    peers: int = 1
    """This is the number of candidates in the fit."""
    has_stated_inputs: bool = False
    """This says whether the caller's network says how wide its inputs are."""
    shows_any_null: bool = False
    """This says whether the network must be able to tell a NULL, though the table has none."""
    least_ragged_share: float | None = None
    """An array is a sequence if this share of its rows have an unusual length. None means that it cannot be one."""
    encoder: str | None = None
    """This is the pretrained encoder that the argument `encoding` names for the column."""
    is_piece: bool = False
    """This says whether the column is a piece of another, such as a key of a JSON column."""
    has_target: bool = True
    """This is false for anomaly detection."""
    stated_shape: tuple[int | None, ...] | None = None
    """This is the shape of the input that the caller's network has left for the column, with None for a free axis."""

    @property
    def may_be_paired(self) -> bool:
        """Return whether the column may be compared with another, for a further feature."""
        return self.choice in (None, "text", "encoder") and not (self.has_stated_inputs or self.is_piece)

    earlier: Feature | None = None
    """In a warm start, this is the feature that the model has for the column."""

    @property
    def is_named_like_a_key(self) -> bool:
        return is_named_like_a_key(self.column.name)


@dataclass(frozen=True)
class Verdict:
    feature: Feature | None
    """This is None if the column cannot be used even when asked for."""
    objection: str | None = None
    """This is the reason why the column is left out by default."""


@dataclass(frozen=True)
class TargetSurvey:
    target: Target
    rows: int
    class_rows: Sequence[int] = ()
    """This is the number of rows that have each label."""
    extent: Bounds | None = None
    """These are the least and the greatest of a regression's values."""
    new_labels: Sequence[str] = ()
    """In a warm start, these are the labels that the model lacks."""


class Answer(NamedTuple):
    """A prediction in SQL."""

    sql_type: str
    sql: str
    """This SQL makes the prediction from `answer`, which is the worker's float8 or float8[] for the row."""


class Kind(ABC, Generic[AnyPart]):
    @abstractmethod
    def field_sql(self, session: Session, part: AnyPart, column: Column) -> str:
        """Return SQL for the column's bytes in a record, which no setting or collation may change.

        Only a text's length varies.
        """

    def check_type(self, part: AnyPart, column: Column, relation: Relation) -> None:
        """Refuse a column whose type, which may have changed since training, cannot be read as this part."""

    def with_statistics(self, session: Session, part: AnyPart, reports: Sequence[Report]) -> AnyPart:
        """Return the part with the statistics of the training rows, such as its scale."""
        return part

    def unseen_sql(self, session: Session, part: AnyPart, column: Column) -> str | None:
        """Return a condition for the values that training never saw, if they are worth a notice."""
        return None


class FeatureKind(Kind[AnyFeature]):
    CHOICES: ClassVar[tuple[str, ...]] = ()
    """These are the words in the argument `encoding` that select this kind."""

    GROWS: ClassVar[bool] = False
    """This says whether a warm start surveys the column again, and calls `grown` and `remeasured`."""

    @abstractmethod
    def takes(self, candidate: Candidate) -> bool:
        """Return whether the kind can read the column, from its type and the caller's choice alone."""

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        """Return the SQL aggregates, by name, that the first scan computes for the column."""
        return {}

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        """Return the expression whose values the second scan counts."""
        return None

    @abstractmethod
    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        """Propose a feature for the column, still without statistics. The feature may be of another kind."""

    def choice_for(self, part: AnyFeature) -> str | None:
        """Return the word of `encoding` under which a warm start surveys the part's column."""
        return None

    def grown(self, session: Session, candidate: Candidate, part: AnyFeature, facts: Row, census: Census) -> Feature:
        """Return the part with room for the values that the column has gained. It forgets none."""
        return part

    def remeasured(self, part: AnyFeature, measured: AnyFeature) -> AnyFeature:
        """Return the part with those of today's statistics that it needs to learn from the new values."""
        return part


class TargetKind(Kind[AnyTarget]):
    ANSWERS_WITH_ARRAY: ClassVar[bool] = False
    """This says whether an answer is made of all the output's values, rather than of one number."""

    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        """Describe the source's target, or return None if it is of another kind."""
        return None

    def survey_again(self, session: Session, source: Source, target: AnyTarget, rows: int) -> TargetSurvey:
        """Describe the source's target for a warm start, which keeps the model's labels and scales."""
        return TargetSurvey(target, rows)

    def of_group(self, session: Session, target: AnyTarget, reports: Sequence[Report]) -> AnyTarget:
        """Return a regression's unmeasured target with the statistics of one group of group_by."""
        return self.with_statistics(session, target, reports)

    def stratum_sql(self, session: Session, target: AnyTarget, column: Column, extent: Bounds | None) -> str:
        """Return SQL for a text that sorts the rows into strata, of each of which a split holds out the same share."""
        return "''::text"

    def output_layer(self, target: AnyTarget, loss: Call | None) -> tuple[int, str]:
        """Return the units and the activation to put after the hidden layers."""
        return target.width, "linear"

    def output_bias(self, target: AnyTarget, shares: Sequence[float], output: Output) -> list[float] | None:
        """Return the bias with which an output layer predicts the base rates, or None if zeros do.

        `shares` has the share of the rows with each label, which is never 0 or 1.
        """
        return None

    def default_loss(self, target: AnyTarget, output: Output) -> Call:
        return Call("mse")

    def checked_loss(self, target: AnyTarget, output: Output, loss: Call) -> Call:
        """Return the caller's loss with `from_logits` set if needed, or refuse it."""
        return loss

    def linked_to(self, target: AnyTarget, output: Output, loss: Call) -> AnyTarget:
        """Return the target with the link function that turns this output into probabilities."""
        return target

    def in_reach(self, target: AnyTarget, output: Output, loss: Call) -> AnyTarget:
        """Return the target on a scale that the output's activation can reach and the loss accepts."""
        return target

    def adding_up(self, target: AnyTarget, means: Sequence[Sequence[float]], output: Output) -> AnyTarget:
        """Return the target with a scaling under which the predictions have the truths' mean, given Scores.means."""
        return target

    def check_reach(self, session: Session, target: AnyTarget, extent: Bounds, output: Output, loss: Call) -> None:
        """Refuse values that the loss does not accept, and warn of values that the output cannot reach."""

    def labels(self, session: Session, target: AnyTarget) -> Sequence[str | None]:
        """Return the labels of the probabilities, as this connection would cast them to text. A regression has none."""
        return ()

    @abstractmethod
    def answer(self, session: Session, target: AnyTarget) -> Answer: ...

    @abstractmethod
    def answer_text(self, target: AnyTarget, numbers: Sequence[float], labels: Sequence[str | None]) -> str | None:
        """Return one row's prediction as text, from the worker's numbers and the result of `labels`."""


def is_named_like_a_key(name: str) -> bool:
    """Return whether the name suggests a key, as user_id, movieId and zip do."""
    return _LAST_WORD_OF_A_KEY.search(name) is not None


def kind_of(part: Part) -> Kind[Any]:
    kind: Kind[Any] = _named(part.KIND)
    return kind


def feature_kind_of(feature: Feature) -> FeatureKind[Any]:
    kind: FeatureKind[Any] = _named(feature.KIND)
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
    return kind_module(name, "backend").KIND
