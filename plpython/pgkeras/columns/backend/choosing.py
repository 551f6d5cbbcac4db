"""Choosing a fit's target and features: each column is put to the kinds, which say what it becomes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pgkeras import errors, limits
from pgkeras.columns.backend.kinds import (
    PRIMARY_KEY,
    ROW_NUMBER,
    UNIQUE_TEXT,
    Candidate,
    FeatureKind,
    TargetSurvey,
    Verdict,
    feature_kind_of,
    feature_kinds,
    target_kinds,
)
from pgkeras.columns.match.backend import find_matches
from pgkeras.columns.spec import REGRESSION, Feature
from pgkeras.db import casts
from pgkeras.db.catalog import Column
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey import scans
from pgkeras.engine.survey.scans import FEW_VALUES
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import count_rows
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.spec import Reading

_UNREADABLE = "not readable by this role"
_NAME_OF_A_KEY = re.compile(
    r"(.*[^a-z])?(id|key|pk|i|n|no|nr|num|number|index|idx|line|rn|row|rowid|rownum|rownames?|seq|serial)|unnamed.*"
)


def choose_target(session: Session, source: Source, task: str | None, choice: str | None) -> TargetSurvey:
    """Choose the target's kind.

    The only `choice` for a target is `number`, which asks for a regression that keeps outliers.
    """
    column = source.target
    rows = count_rows(session, source.relation, source.steady, column)
    for kind in target_kinds():
        if surveyed := kind.survey(session, source, task or (choice and REGRESSION), rows):
            return replace(surveyed, target=surveyed.target.keeping_outliers()) if choice else surveyed
    raise PgKerasError(
        errors.DATATYPE_MISMATCH,
        f'the target "{column.name}" has type {column.type_sql}, which is not a label, a number or an array of either'
        + (f" for {task}" if task else ""),
        hint="Make such a column in a view. An array of numbers is a regression, and an array of text a set of labels.",
    )


def choose_features(
    session: Session, source: Source, candidates: Sequence[Candidate], screened_out: Mapping[str, str]
) -> tuple[list[Feature], list[Reading]]:
    """Return the features, still without statistics, and the readings of those that pair two columns.

    A named column is used or refused, and others may be left out. `screened_out` has the columns that were left out
    already, each with the reason.
    """
    verdicts = {name: Verdict(None, reason) for name, reason in screened_out.items()}
    verdicts.update(_verdicts(session, source, candidates))
    proposed = [verdict.feature for verdict in verdicts.values() if verdict.feature]
    matches = find_matches(session, source, [each.column for each in candidates if each.may_be_paired], proposed)
    paired = {name for _, reading in matches for name in reading.columns}
    chosen: dict[str, Feature] = {}
    for candidate in candidates:
        name = candidate.column.name
        verdict = verdicts[name]
        if verdict.feature and (candidate.named or verdict.objection is None):
            chosen[name] = verdict.feature
        elif candidate.named and name not in paired:
            raise PgKerasError(
                errors.INSUFFICIENT_PRIVILEGE if verdict.objection == _UNREADABLE else errors.INVALID_PARAMETER,
                f'column "{name}" cannot be a feature: it is {verdict.objection}',
                hint=_text_hint({name: verdict}) if candidate.choice is None else None,
            )
    chosen.update((match.name, match) for match, _ in matches)
    chosen = chosen or _counting_columns(session, candidates, verdicts)
    if len(chosen) > limits.MAX_FEATURES:
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f"{len(chosen)} feature columns are above the limit of {limits.MAX_FEATURES}",
            hint="Name fewer in features, or gather numbers in an array column.",
        )
    used = {*chosen, *paired}
    left_out = "; ".join(f'"{name}" ({each.objection})' for name, each in verdicts.items() if name not in used)
    if not chosen:
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f"{source.relation} has no column to learn from",
            f"Left out: {left_out}." if left_out else None,
            _text_hint(verdicts)
            or ("To use a key, a row number or a constant column, name it in features." if left_out else None),
        )
    if left_out:
        session.notice(f"left out {left_out}")
    return list(chosen.values()), [reading for _, reading in matches]


def grown_features(session: Session, source: Source, candidates: Sequence[Candidate]) -> dict[str, Feature]:
    """Survey the columns of a warm start, and return each `earlier` feature with room for its new values."""
    taken = {}
    for candidate in candidates:
        earlier_kind = feature_kind_of(candidate.earlier) if candidate.earlier else None
        if earlier_kind and earlier_kind.GROWS:
            candidate = replace(candidate, choice=earlier_kind.choice_for(candidate.earlier))
            # A derived kind may take over, as embeddings do for a category that now has many values.
            if kind := next(
                (each for each in feature_kinds() if isinstance(each, type(earlier_kind)) and each.takes(candidate)),
                None,
            ):
                taken[candidate.column.name] = kind, candidate
    return {
        name: kind.grown(session, candidate, candidate.earlier, *found)
        for (name, (kind, candidate)), found in zip(taken.items(), _surveyed(session, source, taken).values())
    }


def is_taken(column: Column, source: Source, choice: str | None) -> bool:
    """Return whether any kind can make a feature of the column."""
    candidate = Candidate(column, source, rows=0, named=False, choice=choice)
    return any(_kind_for(replace(candidate, for_ensemble=each)) for each in (False, True))


def choices() -> list[str]:
    """Return the words that the argument `encoding` may use."""
    return sorted({choice for kind in feature_kinds() for choice in kind.CHOICES})


def _text_hint(verdicts: Mapping[str, Verdict]) -> str | None:
    """Return a hint on how to read short notes as free text, since they are not read so by default."""
    for name, verdict in verdicts.items():
        if verdict.objection == UNIQUE_TEXT:
            encoding = json.dumps({name: "text"}, ensure_ascii=False).replace("'", "''")
            return f"To learn from the words in a short text, pass encoding := '{encoding}'."
    return None


def _verdicts(session: Session, source: Source, candidates: Sequence[Candidate]) -> dict[str, Verdict]:
    """Return each candidate's verdict, in order. Two scans serve all the columns."""
    verdicts: dict[str, Verdict] = {}
    taken: dict[str, tuple[FeatureKind[Any], Candidate]] = {}
    for candidate in candidates:
        kind = _kind_for(candidate)
        objection = _objection_from_catalog(candidate, kind)
        verdicts[candidate.column.name] = Verdict(None, objection)
        if kind and objection is None:
            taken[candidate.column.name] = kind, candidate
    for name, (facts, census) in _surveyed(session, source, taken).items():
        kind, candidate = taken[name]
        verdicts[name] = kind.propose(session, candidate, facts, census)
    return verdicts


def _surveyed(
    session: Session, source: Source, taken: Mapping[str, tuple[FeatureKind[Any], Candidate]]
) -> dict[str, tuple[Row, scans.Census]]:
    facts = scans.aggregate(session, source, {name: kind.aggregates(each) for name, (kind, each) in taken.items()})
    requests = {name: kind.census(session, each, facts[name]) for name, (kind, each) in taken.items()}
    censuses = scans.take_census(session, source, {name: request for name, request in requests.items() if request})
    return {name: (facts[name], censuses.get(name, scans.Census())) for name in taken}


def _kind_for(candidate: Candidate) -> FeatureKind[Any] | None:
    for kind in feature_kinds():
        if candidate.choice in (None, *kind.CHOICES) and kind.takes(candidate):
            return kind
    return None


def _objection_from_catalog(candidate: Candidate, kind: FeatureKind[Any] | None) -> str | None:
    column = candidate.column
    if kind is None and column.type_class == "other":
        cast = casts.to_feature(column)
        return f"of the unsupported type {column.type_sql}" + (f"; cast it in a view: {cast}" if cast else "")
    if kind is None:
        cast = casts.to_text(column) if candidate.choice in ("category", "text", "encoder") else casts.to_number(column)
        remedy = f"; cast it in a view: {cast}" if cast else ""
        return f'of the type {column.type_sql}, which cannot have the encoding "{candidate.choice}"{remedy}'
    if not column.readable:
        return _UNREADABLE
    return PRIMARY_KEY if column.in_primary_key and not candidate.named else None


def _counting_columns(
    session: Session, candidates: Sequence[Candidate], verdicts: Mapping[str, Verdict]
) -> dict[str, Feature]:
    """Find the columns that count 1, 2, 3, ...

    In a table with no other feature they may be the data, as x or year is.
    """
    features = {}
    for candidate in candidates:
        name = candidate.column.name
        verdict = verdicts[name]
        if not verdict.feature or verdict.objection != ROW_NUMBER or _NAME_OF_A_KEY.fullmatch(name.lower()):
            continue
        features[name] = verdict.feature
        if candidate.rows > FEW_VALUES:
            session.warning(
                f'the model learns only from "{name}", which looks like a row number; '
                "if it is meant as data, name it in features"
            )
    return features
