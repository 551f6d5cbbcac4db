"""The default network for tables: a few small networks that share most of their weights, and average their answers.

It is made of standard Keras layers, so it needs nothing of ours to open. docs/tables.md says why each part is there.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pgkeras.networks.inputs.group import InputGroup
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config
from pgkeras.spec.network.writing import Layers

FAMILY = "family"
"""An ensemble's architecture has this key beside Keras's own."""
MEMBERS_LAYER = "members"
"""This layer gives each member's prediction, and the training loss is computed on those."""
SCALING = "bd,kd->bkd"
"""By this equation each member scales the row with its own factors."""
TEXT_SCALE = 0.25
"""This factor shortens the optimizer's steps on text, whose many weights would otherwise overfit."""
VIEWS_LAYER, TEXTS_LAYER = "views", "texts"
HIDDEN_LAYERS = ("hidden_1", "hidden_2")

HEADS_LAYER = "heads"
"""This is the name of each submodel's last layer, in a network that has several submodels."""
_SCALE_PRIOR = 1
_WIDE_ROW = 64


@dataclass(frozen=True)
class Ensemble:
    members: int
    units: int
    outputs: int = 1
    activation: str = "linear"
    inputs: list[InputGroup] = field(default_factory=list)
    pooled: tuple[tuple[int, int], ...] = ()
    """These are the members and units of further ensembles on the same inputs.

    The answer is the mean of all the members.
    """

    @property
    def submodels(self) -> list[Ensemble]:
        shapes = [(self.members, self.units), *self.pooled]
        return [replace(self, members=members, units=units, pooled=()) for members, units in shapes]

    def for_encoding(self, encoding: Encoding) -> Ensemble:
        """Return a copy whose inputs are those that the encoding gives."""
        return replace(self, inputs=encoding.inputs)

    @property
    def is_dense(self) -> bool:
        """Return whether the network has no convolutions."""
        return all(group.IS_DENSE for group in self.inputs)

    @property
    def width(self) -> int:
        """Return the number of values in a row after its embeddings."""
        return sum(group.embedded_width for group in self.inputs)

    @property
    def text_width(self) -> int:
        """Return the number of values, at the end of an embedded row, that come from texts."""
        return sum(group.embedded_width for group in self.inputs if group.IS_TEXT)

    @property
    def widest(self) -> int:
        """Return the most values that a layer gives for one row, in all the submodels."""
        if self.pooled:
            return sum(submodel.widest for submodel in self.submodels)
        of_members = self.members * max(self.width, self.units + self.text_width, self.outputs)
        return max([of_members, *(group.widest for group in self.inputs)])

    def architecture(self, rows: float = math.inf) -> Architecture:
        """Write the graph. Its penalties fall as `rows` grows, since the loss is a mean and the prior is fixed."""
        layers, submodels = Layers(), self.submodels
        if len(submodels) == 1:
            members = self._members(layers, rows, MEMBERS_LAYER)
        else:
            everyone, heads = sum(submodel.members for submodel in submodels), []
            for number, submodel in enumerate(submodels):
                layers.suffix = layer_suffix(number)
                heads.append(submodel._members(layers, rows * everyone / submodel.members, HEADS_LAYER))
            layers.suffix = ""
            members = layers.add("Concatenate", MEMBERS_LAYER, heads, axis=1)
        # The shape is (outputs).
        mean = layers.add("GlobalAveragePooling1D", "mean", members, data_format="channels_last")
        return self.recorded_in(normalise(layers.model(mean)))

    def recorded_in(self, document: Config) -> Config:
        """Return the document with this family and these settings beside its graph."""
        settings = serialiser.dump(self)
        # The checksum tells when someone has edited a copy of the graph, which the settings then no longer describe.
        checksum = zlib.crc32(json.dumps([settings, document["config"]], sort_keys=True).encode())
        return {**document, FAMILY: {"name": "ensemble", "settings": settings, "checksum": checksum}}

    def _members(self, layers: Layers, rows: float, last_layer: str) -> Config:
        """Add one submodel's layers, and return its predictions, of the shape (members, outputs)."""
        blocks: list[Config] = []
        text_blocks: list[Config] = []
        for group in self.inputs:
            (text_blocks if group.IS_TEXT else blocks).extend(group.embed(layers, rows))
        texts = None
        if text_blocks:
            texts = layers.add("Rescaling", TEXTS_LAYER, layers.joined("all_texts", text_blocks), scale=TEXT_SCALE)
        row = layers.joined("row", [*blocks, texts] if texts else blocks)  # The shape is (width).

        hidden = self._views(layers, row, rows)  # The shape is (members, width).
        for name, fan_in in zip(HIDDEN_LAYERS, (self.width, self.units)):
            dense = {"units": self.units, "activation": "silu", "use_bias": True}
            # The shape is (members, units).
            hidden = layers.add("Dense", name, hidden, kernel_initializer=_uniform(fan_in), **dense)
        if texts:  # What a text says is mostly a sum over its terms, which the hidden layers would only blur.
            hidden = layers.joined(
                "hidden_and_texts", [hidden, layers.add("RepeatVector", "each", texts, n=self.members)]
            )
        shape, start = [self.members, self.outputs], _uniform(self.units)
        last = {"activation": self.activation, "bias_axes": "ko"}
        return layers.einsum(last_layer, hidden, "bkh,kho->bko", shape, start, **last)

    def _views(self, layers: Layers, row: Config, rows: float) -> Config:
        """Scale the row by each member's own factors. In a wide row, an L1 penalty zeroes useless inputs."""
        penalty = _SCALE_PRIOR / self.members / rows if self.width >= _WIDE_ROW else 0
        start = {"class_name": "RandomNormal", "config": {"stddev": 1.0}}
        sparsity = {"class_name": "L1", "config": {"l1": penalty}} if penalty else None
        return layers.einsum(VIEWS_LAYER, row, SCALING, [self.members, self.width], start, kernel_regularizer=sparsity)


def side_by_side(submodels: Sequence[Ensemble]) -> Ensemble:
    """Return the ensemble that averages these submodels, which may differ only in members and units."""
    return replace(submodels[0], pooled=tuple((submodel.members, submodel.units) for submodel in submodels[1:]))


def settings_of(architecture: Architecture) -> Ensemble | None:
    """Return the settings that the architecture records, or None if it is of another family."""
    if FAMILY not in architecture:
        return None
    settings = architecture[FAMILY]["settings"]
    inputs = serialiser.reader(list[InputGroup])(settings["inputs"])
    return Ensemble(**{**settings, "inputs": inputs, "pooled": (*map(tuple, settings["pooled"]),)})


def layer_suffix(number: int) -> str:
    return f"_team_{number + 1}" if number else ""


def _uniform(fan_in: int) -> Config:
    return {"class_name": "RandomUniform", "config": {"minval": -(fan_in**-0.5), "maxval": fan_in**-0.5}}
