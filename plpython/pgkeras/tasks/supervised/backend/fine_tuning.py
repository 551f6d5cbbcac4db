"""A warm start that freezes or unfreezes layers. The weights stay, and the optimizer starts afresh."""

from __future__ import annotations

from dataclasses import replace

from pgkeras.db.models import StoredModel
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.learner import State
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.networks import ensemble
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.messages.tools import ReorderWeights
from pgkeras.spec.network import architecture, freezing, masks
from pgkeras.spec.network.architecture import MASKS_AS_IN
from pgkeras.tasks.supervised.backend.design import Design
from pgkeras.tasks.supervised.backend.options import Options


def with_trainable(options: Options, design: Design) -> Design:
    """Apply the flags of the argument `architecture`, and then `trainable`. If none changes, the design is the same."""
    network = design.network
    if ensemble.settings_of(network):
        if options.trainable is not None:
            message = "trainable is for a network that you gave or imported, and this model has the default one"
            raise PgKerasError(INVALID_PARAMETER, message)
        return design
    if options.architecture is not None:
        network = freezing.frozen_like(network, architecture.parse(options.architecture))
    if options.trainable is not None:
        network = freezing.with_choices(network, freezing.parse_choices(options.trainable))
    if freezing.frozen_flags(network) == freezing.frozen_flags(design.network):
        return design
    if "weight_order" in network:  # Keras 2's order depends on what is frozen, so the weights take Keras 3's.
        network[MASKS_AS_IN] = masks.version_of(network)
        del network["weight_order"]
    return replace(design, network=network)


def restarted(cluster: Cluster, model: StoredModel, state: State) -> State:
    """Return the model's weights, with no optimizer state, for a network that `with_trainable` has changed."""
    cluster.session.notice("other layers are trainable now, so the optimizer starts afresh")
    if "weight_order" not in model.architecture:
        return State(state.weights)
    weights = bytes(cluster.ask_here(ReorderWeights(model.architecture, b"".join(state.weights))).payload)
    return State([weights[start : start + PART_BYTES] for start in range(0, len(weights), PART_BYTES)])
