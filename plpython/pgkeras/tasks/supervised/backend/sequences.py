"""Refusing a fit that would lose the order of a sequence, in its features or in its target."""

from __future__ import annotations

from typing import Any

from pgkeras.columns.spec import Feature
from pgkeras.db.session import Session
from pgkeras.engine.profile.source import Source
from pgkeras.errors import DATATYPE_MISMATCH, INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture, all_layers, inner_layers

_STRAY_REPEATS = 0.1
"""This share of rows may repeat a label, as a careless array_agg leaves them, and still be sets."""


def require_whole_steps(document: Any, network: Architecture, encoding: Encoding) -> None:
    """Joined features are one flat row, in which a layer that reads steps or pixels cannot find an array's."""
    features = encoding.features
    array = next((feature for feature in features if feature.IS_ARRAY), None)
    if array is None or len(features) == 1 or not encoding.joined:
        return
    shape = [*(topology.input_shapes(network)[0] or ())]
    layers = document if isinstance(document, list) else inner_layers(network)
    scrambles = topology.reads_steps(layers) if network["class_name"] == "Sequential" else len(shape) > 1
    # Arrays of ids may follow each other as one sequence, and so may arrays that have the steps of a stated input.
    may_follow = len(shape) > 1 or any(layer["class_name"] == "Embedding" for layer in all_layers(network))
    if scrambles and not (may_follow and all(_holds_steps_of(feature, shape[1:]) for feature in features)):
        others = ", ".join(f'"{feature.name}"' for feature in features[:20] if feature is not array)
        raise PgKerasError(
            INVALID_PARAMETER,
            f'the network reads steps or pixels, so the array "{array.name}" cannot share its input with {others}',
            f"Joining them would flatten its shape {shape_text(array.row_shape)} into {encoding.width} values.",
            "Name only the array in features, or give a Functional model with an input named for each column.",
        )


def require_unordered_labels(session: Session, source: Source, network: Architecture, encoding: Encoding) -> None:
    """A label for each step would be learnt as the set of the labels that occur, which is easy and useless."""
    (target,) = encoding.targets
    steps = {feature.row_shape[0] for feature in encoding.features if feature.IS_ARRAY}
    if not target.lists_labels or not steps:
        return
    items = f"{source.target.sql}::text[]"
    facts = session.rows(
        f"""SELECT min(length) AS least, max(length) AS most, avg((labels > different)::int)::float8 AS repeating
            FROM (SELECT cardinality({items}) AS length, (SELECT count(label) FROM unnest({items}) label) AS labels,
                         (SELECT count(DISTINCT label) FROM unnest({items}) label) AS different
                  {source.labelled}) each_row"""
    )[0]
    has_label_for_each_step = facts["least"] == facts["most"] > 1 and facts["most"] in steps
    signs = [has_label_for_each_step, facts["repeating"] > _STRAY_REPEATS, topology.flattens_steps(network)]
    if sum(signs) > 1:
        raise PgKerasError(
            DATATYPE_MISMATCH,
            f'the target "{target.name}" has a label for each step, and only a set of labels can be predicted',
            "A set has no order and no repeats, so the model would not say which step has which label.",
            "Make a row for each step in a view. If the labels are a set, remove their repeats, "
            "and end the network with a layer that does not return a sequence.",
        )


def _holds_steps_of(feature: Feature, step_shape: list[int | None]) -> bool:
    """Whether the feature is one whole step of this shape, or several."""
    return feature.IS_ARRAY and step_shape in (feature.row_shape, feature.row_shape[1:])
