"""The columns that the arguments target, features, exclude and encoding speak of."""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pgkeras.columns.backend.choosing import choices, is_taken
from pgkeras.columns.backend.spellings import EXACT
from pgkeras.columns.spec import CLASSIFICATION
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.errors import (
    INSUFFICIENT_PRIVILEGE,
    INVALID_PARAMETER,
    UNDEFINED_COLUMN,
    PgKerasError,
    did_you_mean,
    excerpt,
)
from pgkeras.sources.readings.backend.finding import WORDS, Meanings, may_be_read
from pgkeras.sources.readings.backend.patterns import as_word
from pgkeras.tasks.supervised.backend.options import Options

_ENCODER = "encoder"
_NOT_WORDS = "encoding must be a JSON object from column names to words"
_ENCODING_HINT = """For example: '{"zip": "category", "note": "text", "body": {"encoder": "minilm"}}'."""


@dataclass(frozen=True)
class Selection:
    target: Column
    columns: Sequence[Column]
    """These columns may become features, in this order."""
    choices: Mapping[str, str]
    """This maps a column to the kind that the argument `encoding` chose for it."""
    encoders: Mapping[str, str] = field(default_factory=dict)
    """This maps a column to the name of the encoder that the argument `encoding` chose for it."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """This maps a column that screening took out of `columns` to the reason."""
    stored_predictions: Sequence[str] = ()
    shows_any_null: bool = False
    """This says whether the network must be able to tell a NULL, even in a column that has none."""
    pieces: Collection[str] = ()
    """These columns are pieces of others, such as the keys of a JSON column. Naming the whole does not ask for each."""
    weights: Column | None = None
    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """This maps an input of the network to the columns that the argument `inputs` gives it."""
    meanings: Mapping[str, Meanings] = field(default_factory=dict)
    """This maps a column to what the argument `encoding` says that its words stand for."""
    group_keys: Sequence[Column] = ()
    """These are the columns of group_by, which are not among `columns`."""

    def worth_copying(self, relation: Relation) -> list[Column]:
        """Return the columns to copy. A type that no kind reads, such as xml, may be large and is left out."""
        source = Source(relation, relation, self.target)
        return [
            each for each in self.columns if may_be_read(each) or is_taken(each, source, self.choices.get(each.name))
        ]


def select_columns(session: Session, options: Options, relation: Relation, target: Column | None = None) -> Selection:
    """Choose the target and the candidate features. A task with no target passes a constant column as `target`."""
    columns = catalog.columns(session, relation)
    if target is None and options.target is None:
        hint = "Pass the name of a column as a string. To find unusual rows without one, pass task := 'anomaly'."
        raise PgKerasError(UNDEFINED_COLUMN, "the name given for target is NULL", hint=hint)
    target = target or catalog.pick(columns, options.target, relation, "target")
    excluded = {catalog.pick(columns, name, relation) for name in options.exclude or []}
    weights = (
        None if options.weights is None else _column_in_role(columns, options.weights, relation, target, "weights")
    )
    offered = [column for column in columns if column not in (target, weights)]
    if options.features is not None:
        offered = list(dict.fromkeys(catalog.pick(columns, name, relation) for name in options.features))
        if target in offered and not (offered == [target] and target.type_class == "array"):
            hint = "An autoencoder has one array column as its target and its only feature."
            raise PgKerasError(INVALID_PARAMETER, f'the target "{target.name}" cannot also be a feature', hint=hint)
        if excluded.issuperset(offered):
            raise PgKerasError(INVALID_PARAMETER, "every column in features is also in exclude")
    keys = [_column_in_role(columns, name, relation, target, "group_by") for name in options.group_by or []]
    if weights in keys:
        raise PgKerasError(INVALID_PARAMETER, f'column "{options.weights}" cannot be in both group_by and weights')
    offered = [column for column in offered if column not in excluded and column not in keys]

    chosen, encoders, meanings = {}, {}, {}
    for name, value in _parse_encoding(options.encoding):
        column = catalog.pick(columns, name, relation)
        if isinstance(value, dict) and {*value} - {_ENCODER} and all(map(_is_a_meaning, value.values())):
            if not catalog.is_text(column):
                message = f'encoding gives meanings to words in column "{column.name}", which is not text'
                raise PgKerasError(INVALID_PARAMETER, message)
            meanings[column.name] = {as_word(word): meaning for word, meaning in value.items()}
            continue
        choice, encoder = _parse_choice(name, value)
        if column == target and choice not in ("number", EXACT, *WORDS):
            message = f'the target "{target.name}" cannot have the encoding "{choice}"'
            raise PgKerasError(INVALID_PARAMETER, message, hint="The argument task chooses classes or regression.")
        if column == target and choice != EXACT and options.stated_task == CLASSIFICATION:
            message = f'the target "{target.name}" cannot have the encoding "{choice}" in a classification'
            raise PgKerasError(INVALID_PARAMETER, message, hint="Leave out either it or task.")
        if column in keys and choice not in ("category", EXACT):
            message = f'column "{column.name}" is in group_by, so it cannot have the encoding "{choice}"'
            raise PgKerasError(INVALID_PARAMETER, message, hint="Compute the key in a view.")
        if column != target and column not in [*offered, *keys] and choice not in WORDS:
            raise PgKerasError(
                INVALID_PARAMETER, f'encoding names "{column.name}", which features or exclude leaves out'
            )
        chosen[column.name] = choice
        if encoder is not None:
            encoders[column.name] = encoder
    inputs = _inputs(options, columns, relation, offered)
    return Selection(
        target,
        offered,
        chosen,
        encoders,
        weights=weights,
        inputs=inputs,
        meanings=meanings,
        group_keys=[*dict.fromkeys(keys)],
    )


def _inputs(
    options: Options, columns: Sequence[Column], relation: Relation, offered: Sequence[Column]
) -> dict[str, list[str]]:
    inputs = {
        name: [catalog.pick(columns, each, relation).name for each in given]
        for name, given in options.named_inputs.items()
    }
    named = [each for given in inputs.values() for each in given]
    for name in named:
        if named.count(name) > 1:
            raise PgKerasError(INVALID_PARAMETER, f'inputs names the column "{name}" twice')
    if inputs and {*named} != {column.name for column in offered}:
        message = "inputs names other columns than features and exclude leave"
        raise PgKerasError(INVALID_PARAMETER, message, hint="With inputs, leave out features and exclude.")
    return inputs


def _column_in_role(columns: Sequence[Column], name: str, relation: Relation, target: Column, role: str) -> Column:
    column = catalog.pick(columns, name, relation, role)
    if column == target:
        raise PgKerasError(INVALID_PARAMETER, f'the target "{target.name}" cannot also be {role}')
    if not column.readable:
        message = f'permission denied for column "{column.name}" of table {relation}'
        raise PgKerasError(INSUFFICIENT_PRIVILEGE, message, f"It is named in {role}.")
    return column


def _parse_encoding(text: str | None) -> list[tuple[str, object]]:
    """Return what the argument `encoding` says of each column. A word and meanings may come as a pair."""
    try:
        document = json.loads("{}" if text is None else text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise PgKerasError(INVALID_PARAMETER, _NOT_WORDS, hint=_ENCODING_HINT)
    return [(name, each) for name, value in document.items() for each in (value if _is_a_pair(value) else [value])]


def _is_a_pair(value: object) -> bool:
    return isinstance(value, list) and [*map(type, value)] == [str, dict]


def _is_a_meaning(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and abs(value) <= sys.float_info.max)


def _parse_choice(column: str, value: object) -> tuple[str, str | None]:
    if isinstance(value, dict) and [*value] == [_ENCODER] and isinstance(value[_ENCODER], str):
        return _ENCODER, value[_ENCODER]
    word = value.strip().lower() if isinstance(value, str) else None
    if word == _ENCODER:
        message = f'the encoding of column "{excerpt(column)}" does not say which encoder to use'
        raise PgKerasError(INVALID_PARAMETER, message, hint='Write its name, as in {"encoder": "minilm"}.')
    if word is None:
        detail = f'The value for column "{excerpt(column)}" is neither a word nor {{"encoder": name}}.'
        raise PgKerasError(INVALID_PARAMETER, _NOT_WORDS, detail, _ENCODING_HINT)
    words = [*choices(), *WORDS]
    if word not in words:
        raise PgKerasError(
            INVALID_PARAMETER,
            f'unknown encoding "{excerpt(word)}" for column "{excerpt(column)}"',
            f"The encodings are: {', '.join(words)}.",
            did_you_mean(word, words) or _ENCODING_HINT,
        )
    return word, None
