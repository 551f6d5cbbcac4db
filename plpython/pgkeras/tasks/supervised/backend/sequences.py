"""Finding the sequences among a fit's columns, and the targets that have a label for each of their steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pgkeras.columns.backend.fields import steps_sql
from pgkeras.columns.backend.regression import is_for_classes
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import DATA_EXCEPTION, DATATYPE_MISMATCH, PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import masks, topology
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config

DEFAULT_LAYERS = [
    {"class_name": "Conv1D", "config": {"filters": 32, "kernel_size": 3, "padding": "same", "activation": "relu"}},
    {"class_name": "Bidirectional", "config": {"layer": {"class_name": "GRU", "config": {"units": 32}}}},
    {"class_name": "Dense", "config": {"units": 64, "activation": "relu"}},
]
"""A table with a sequence of numbers gets these layers, if the caller gives none."""

_IRREGULAR_SHARE = 0.1
"""Up to this share of arrays with another length are mistakes in a column of one shape."""
_REPEATING_SHARE = 0.1
"""This share of rows may repeat a label, as a careless array_agg leaves them, and still be sets."""


class _Match(NamedTuple):
    """The array column that most often has as many steps as the target has labels."""

    column: str
    rows: int
    other_rows: int
    shortest: int
    longest: int


def least_ragged_share(document: Any) -> float | None:
    """Return the share of arrays with an unusual length from which this network takes a column as a sequence."""
    if document is None:
        return _IRREGULAR_SHARE
    parts = _parts(document)
    has_free_steps = isinstance(document, dict) and any(
        each and each[0] is None for each in topology.input_shapes(parts[0])
    )
    if has_free_steps or any(map(masks.has_masks, parts)):
        return 0
    return _IRREGULAR_SHARE if topology.has_step_layers(*parts) else None


def labelled_steps(session: Session, source: Source, document: Any, task: str | None, loss: Call | None) -> str | None:
    """Return the column for each of whose steps the target has a label, if the network gives one for each."""
    target = source.target
    holds_labels = target.has_names or target.base in (*catalog.INTEGER_TYPES, "bool")
    if document is None or task == REGRESSION or source.is_autoencoder or not (target.is_array and holds_labels):
        return None
    parts = _parts(document)
    match = _best_match(session, source, source.features) if topology.gives_axes(parts) else None
    if match is None or match.other_rows >= match.rows:
        return None
    has_softmax = isinstance(document, dict) and topology.outputs(parts[0])[0].activation == "softmax"
    asks_for_classes = task == CLASSIFICATION or has_softmax or (loss and is_for_classes(loss))
    if target.type_class == "array" and not asks_for_classes and match.shortest == match.longest:
        return None  # These are amounts.
    if match.other_rows:
        raise PgKerasError(
            DATA_EXCEPTION,
            f'the target "{target.name}" should have a label for each step of "{match.column}", '
            f"but their lengths differ in {plural(match.other_rows, 'row')}",
            hint="Mend such rows, or leave them out with a view. A NULL element is a step without a label.",
        )
    return match.column


def require_unordered_labels(
    session: Session, source: Source, columns: Sequence[Column], network: Architecture, encoding: Encoding
) -> None:
    """Refuse to learn a label for each step as a set of labels, which would be easy and useless."""
    (target,) = encoding.targets
    used = [column for column in columns if column.name in encoding.columns_of(encoding.features)]
    match = _best_match(session, source, used) if target.lists_labels else None
    if match is None:
        return
    items = f"{source.target.sql}::text[]"
    repeating = session.value(
        f"""SELECT avg((labels > different)::int)::float8
            FROM (SELECT (SELECT count(label) FROM unnest({items}) label) AS labels,
                         (SELECT count(DISTINCT label) FROM unnest({items}) label) AS different
                  {source.labelled}) each_row"""
    )
    signs = [not match.other_rows and match.longest > 1, repeating > _REPEATING_SHARE, topology.flattens_steps(network)]
    if sum(signs) > 1:
        raise PgKerasError(
            DATATYPE_MISMATCH,
            f'the target "{target.name}" seems to have a label for each step, but would be learnt as a set of labels',
            "A set has no order and no repeats, so the model would not say which step has which label.",
            "Give as many labels as steps, and an architecture that returns a sequence, such as an Embedding and "
            "an LSTM with return_sequences. If the labels are a set, remove their repeats.",
        )


def lengthened(session: Session, source: Source, columns: Sequence[Column], encoding: Encoding) -> None:
    """Make room in a stored model's encoding for the longest rows of a warm start."""
    for position, feature in enumerate(encoding.features):
        if feature.IS_RAGGED:
            column = next(each for each in columns if each.name == feature.name)
            longest = session.value(f"SELECT max({steps_sql(column)}) {source.labelled}")
            encoding.features[position] = longer = feature.padded_to(longest)
            if encoding.targets[0].follows == feature.name:
                encoding.targets[0] = encoding.targets[0].padded_to(longer.row_shape[0])


def _parts(document: Any) -> list[Config]:
    return topology.hidden_chain(document) if isinstance(document, list) else [normalise(document)]


def _best_match(session: Session, source: Source, columns: Sequence[Column]) -> _Match | None:
    arrays = [column for column in columns if column.type_class == "array" and column.readable]
    if not arrays or not source.target.is_array:
        return None
    labels = f"cardinality({source.target.sql})"
    matching = ", ".join(f"sum(({steps_sql(column)} = {labels})::int)" for column in arrays)
    facts = session.rows(
        f"""SELECT ARRAY[{matching}] AS matching, count(*) AS total, min({labels}) AS shortest, max({labels}) AS longest
            {source.labelled}"""
    )[0]
    if not facts["total"]:
        return None
    rows, column = max(zip(facts["matching"], arrays), key=lambda pair: pair[0])
    return _Match(column.name, rows, facts["total"] - rows, facts["shortest"], facts["longest"])
