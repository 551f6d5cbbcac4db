"""Growing a model for a warm start, so that it can learn the categories, ids and dates that its table has gained."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.backend.choosing import grown_features
from pgkeras.columns.backend.kinds import Candidate, feature_kind_of
from pgkeras.columns.spec import Feature
from pgkeras.db import models
from pgkeras.db.models import StoredModel
from pgkeras.db.session import Session
from pgkeras.engine.driver.driver import Driver
from pgkeras.engine.driver.learner import State
from pgkeras.engine.driver.measuring import measured
from pgkeras.engine.survey.source import Source
from pgkeras.networks import ensemble
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.tools import GrowWeights
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.tasks.supervised.backend.design import Design
from pgkeras.tasks.supervised.backend.selection import Selection


def grown_design(session: Session, source: Source, selection: Selection, design: Design) -> Design:
    """Return the model's design with room for the source's new values. On the rows of the last fit it is unchanged."""
    encoding, sizes = design.encoding, ensemble.settings_of(design.network)
    columns = {column.name: column for column in selection.columns}
    candidates = [
        Candidate(
            columns[feature.name],
            source,
            design.rows,
            named=True,
            for_ensemble=sizes is not None,
            peers=len(encoding.features),
            earlier=feature,
        )
        for feature in encoding.features
        if feature.name in columns
    ]
    with session.settings(client_min_messages="warning"):
        found = grown_features(session, source, candidates)
    grown = replace(encoding, features=[found.get(feature.name, feature) for feature in encoding.features])
    if grown.features == encoding.features:
        return design
    if not _can_grow(design):
        session.warning(
            f"the new values of {_changed(encoding.features, grown.features)} stay unknown, since the network does not "
            "begin with a trainable Dense layer that could take more inputs; to learn them, pass replace := true"
        )
        return design
    network = sizes.for_encoding(grown).architecture(design.rows) if sizes else _widened(design.network, grown.width)
    return replace(design, network=network, encoding=grown)


def remeasured(driver: Driver, design: Design) -> Encoding:
    """Return the encoding with those statistics of the training rows that the new values need."""
    encoding = design.encoding
    names = {feature.name for feature in encoding.features if feature_kind_of(feature).GROWS}
    if not names or not _can_grow(design):
        return encoding
    with driver.cluster.session.settings(client_min_messages="warning"):
        today = measured(driver.cluster, driver.packed, encoding, only=names).features
    features = [feature_kind_of(old).remeasured(old, new) for old, new in zip(encoding.features, today)]
    return replace(encoding, features=features)


def grown_state(driver: Driver, model: StoredModel, design: Design) -> State:
    """Return weights for the design that give the stored model's predictions. The optimizer starts afresh."""
    session = driver.cluster.session
    changed = _changed(model.encoding.features, design.encoding.features)
    session.notice(f"the model grows to learn the new values of {changed}, and its optimizer starts afresh")
    weights = b"".join(models.weight_parts(session, model))
    request = GrowWeights(model.architecture, model.encoding, design.network, design.encoding, weights)
    grown = bytes(driver.cluster.ask_here(request).payload)
    return State([grown[start : start + PART_BYTES] for start in range(0, len(grown), PART_BYTES)])


def _can_grow(design: Design) -> bool:
    """Return whether the network can gain inputs.

    A user's can if it is a chain that begins with a trainable Dense layer.
    """
    network, encoding = design.network, design.encoding
    if network["class_name"] != "Sequential" or "weight_order" in network or not encoding.joined:
        return ensemble.settings_of(network) is not None
    entry, first = network["config"]["layers"][:2]
    is_flat = list(entry["config"]["batch_shape"][1:]) == [encoding.width]
    return bool(is_flat and first["class_name"] == "Dense" and first["config"]["trainable"])


def _widened(network: Architecture, width: int) -> Architecture:
    wider = copy.deepcopy(network)
    wider["config"]["layers"][0]["config"]["batch_shape"] = [None, width]
    return normalise(wider)


def _changed(before: Sequence[Feature], after: Sequence[Feature]) -> str:
    return ", ".join(f'"{old.name}"' for old, new in zip(before, after) if old != new)
