"""The default network for tables: a few small networks that share most of their weights, and average their answers.

It is made of standard Keras layers, so it needs nothing of ours to open. docs/tables.md says why each part is there.
"""

from __future__ import annotations

import itertools
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pgkeras.columns.spec import RANK_BINS, Bag
from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config
from pgkeras.spec.network.writing import Layers

FAMILY = "family"
"""An ensemble's architecture has this key beside Keras's own."""
MEMBERS_LAYER = "members"
"""This layer gives each member's prediction, and the training loss is computed on those."""
RANK_WIDTH = 4
CODE_WIDTH = 8
BAG_WIDTH = 64
TEXT_SCALE = 0.25
"""This factor shortens the optimizer's steps on text, whose many weights would otherwise overfit."""
HIDDEN_LAYERS = ("hidden_1", "hidden_2")

HEADS_LAYER = "heads"
"""This is the name of each submodel's last layer, in a network that has several submodels."""
_EMBEDDING_PRIOR = 10
_SCALE_PRIOR = 1
_WIDE_ROW = 64
_DROPPED_TERMS = 0.8
_DROPPED_ELEMENTS = 0.4
_ZEROS = {"class_name": "Zeros", "config": {}}


@dataclass(frozen=True)
class Ensemble:
    members: int
    units: int
    outputs: int = 1
    activation: str = "linear"
    values: int = 0
    ranks: int = 0
    vocabularies: tuple[int, ...] = ()
    bags: tuple[Bag, ...] = ()
    vectors: int = 0
    pooled: tuple[tuple[int, int], ...] = ()
    """The members and units of further ensembles on the same inputs. The answer is the mean of all the members."""

    @property
    def submodels(self) -> list[Ensemble]:
        shapes = [(self.members, self.units), *self.pooled]
        return [replace(self, members=members, units=units, pooled=()) for members, units in shapes]

    def for_encoding(self, encoding: Encoding) -> Ensemble:
        """Return a copy whose inputs are those that the encoding gives."""
        widths = encoding.widths
        sized = replace(self, values=widths.values, ranks=widths.ranks, vectors=widths.vectors)
        return replace(sized, vocabularies=tuple(encoding.vocabularies), bags=tuple(encoding.bags))

    @property
    def width(self) -> int:
        """Return the number of values in a row after its embeddings."""
        return self.values + RANK_WIDTH * self.ranks + CODE_WIDTH * len(self.vocabularies) + self.text_width

    @property
    def text_width(self) -> int:
        """Return the number of values, at the end of an embedded row, that come from texts."""
        return BAG_WIDTH * len(self.bags) + self.vectors

    @property
    def widest(self) -> int:
        """The most values that a layer gives for one row, in all the submodels."""
        if self.pooled:
            return sum(submodel.widest for submodel in self.submodels)
        of_members = self.members * max(self.width, self.units + self.text_width, self.outputs)
        return max([of_members, *(BAG_WIDTH * bag.slots for bag in self.bags)])

    @property
    def code_offsets(self) -> list[int]:
        """One table holds the embeddings of all the columns."""
        return [0, *itertools.accumulate(self.vocabularies[:-1])]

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
        mean = layers.add("GlobalAveragePooling1D", "mean", members, data_format="channels_last")  # (outputs)
        return self.recorded_in(normalise(layers.model(mean)))

    def recorded_in(self, document: Config) -> Config:
        """Return the document with this family and these settings beside its graph."""
        settings = records.dump(self)
        # The checksum tells when someone has edited a copy of the graph, which the settings then no longer describe.
        checksum = zlib.crc32(json.dumps([settings, document["config"]], sort_keys=True).encode())
        return {**document, FAMILY: {"name": "ensemble", "settings": settings, "checksum": checksum}}

    def _members(self, layers: Layers, rows: float, last_layer: str) -> Config:
        """Add one submodel's layers, and return its predictions, of the shape (members, outputs)."""
        blocks = [layers.input("values", self.values)] if self.values else []
        if self.ranks:
            blocks.append(self._embedded_ranks(layers))
        if self.vocabularies:
            blocks.append(self._embedded_codes(layers, _EMBEDDING_PRIOR / rows))
        texts = self._texts(layers) if self.text_width else None
        row = layers.joined("row", [*blocks, texts] if texts else blocks)  # (width)

        hidden = self._views(layers, row, rows)  # (members, width)
        for name, fan_in in zip(HIDDEN_LAYERS, (self.width, self.units)):
            dense = {"units": self.units, "activation": "silu", "use_bias": True}
            hidden = layers.add("Dense", name, hidden, kernel_initializer=_uniform(fan_in), **dense)  # (members, units)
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
        return layers.einsum("views", row, "bd,kd->bkd", [self.members, self.width], start, kernel_regularizer=sparsity)

    def _embedded_ranks(self, layers: Layers) -> Config:
        """Encode each rank piecewise linearly over its bins, and give each column a linear embedding of that."""
        ranks = layers.add("Reshape", "ranks_upright", layers.input("ranks", self.ranks), target_shape=[self.ranks, 1])
        steps = layers.operation("Subtract", "steps", ranks, [step + 0.5 for step in range(RANK_BINS)])
        bins = layers.operation("Clip", "bins", steps, x_min=-0.5, x_max=0.5)  # (ranks, RANK_BINS)
        embedded = layers.einsum("rank_embeddings", bins, "bnp,npd->bnd", [self.ranks, RANK_WIDTH], _ZEROS)
        return layers.add("Reshape", "ranks_flat", embedded, target_shape=[self.ranks * RANK_WIDTH])

    def _embedded_codes(self, layers: Layers, penalty: float) -> Config:
        """Embed categories. Vectors start at zero and are penalised, so rare and unseen values count little."""
        count = len(self.vocabularies)
        rows = layers.operation("Add", "table_rows", layers.input("codes", count), self.code_offsets)
        embedded = layers.add(
            "Embedding",
            "code_embeddings",
            rows,
            input_dim=sum(self.vocabularies),
            output_dim=CODE_WIDTH,
            embeddings_initializer=_ZEROS,
            embeddings_regularizer={"class_name": "L2", "config": {"l2": penalty}} if penalty else None,
        )  # (codes, CODE_WIDTH)
        return layers.add("Reshape", "codes_flat", embedded, target_shape=[count * CODE_WIDTH])

    def _texts(self, layers: Layers) -> Config:
        """Embed texts in `text_width` values. Heavy dropout keeps a few terms from deciding the prediction."""
        blocks = []
        if self.bags:
            *cuts, width = itertools.accumulate(bag.slots for bag in self.bags for _ in ("numbers", "weights"))
            pieces = layers.operation("Split", "bags", layers.input("terms", width), indices_or_sections=cuts, axis=1)
        for number, bag in enumerate(self.bags):
            numbers, weights = (layers.output(pieces, 2 * number + half) for half in range(2))
            table = {"input_dim": bag.size + 1, "output_dim": BAG_WIDTH, "embeddings_initializer": _ZEROS}
            embedded = layers.add("Embedding", f"term_embeddings_{number}", numbers, **table)  # (slots, BAG_WIDTH)
            kept = layers.add("Dropout", f"kept_terms_{number}", weights, rate=_DROPPED_TERMS)
            blocks.append(layers.add("Dot", f"bag_{number}", [kept, embedded], axes=1))
        if self.vectors:
            vectors = layers.input("vectors", self.vectors)
            blocks.append(layers.add("Dropout", "kept_elements", vectors, rate=_DROPPED_ELEMENTS))
        return layers.add("Rescaling", "texts", layers.joined("all_texts", blocks), scale=TEXT_SCALE)


def side_by_side(submodels: Sequence[Ensemble]) -> Ensemble:
    """Return the ensemble that averages these submodels, which may differ only in members and units."""
    return replace(submodels[0], pooled=tuple((submodel.members, submodel.units) for submodel in submodels[1:]))


def settings_of(architecture: Architecture) -> Ensemble | None:
    """Return the settings that the architecture records, or None if it is of another family."""
    if FAMILY not in architecture:
        return None
    settings = architecture[FAMILY]["settings"]
    vocabularies, bags, pooled = (settings[key] for key in ("vocabularies", "bags", "pooled"))
    lists = {"vocabularies": (*vocabularies,), "bags": (*map(Bag._make, bags),), "pooled": (*map(tuple, pooled),)}
    return Ensemble(**{**settings, **lists})


def layer_suffix(number: int) -> str:
    return f"_team_{number + 1}" if number else ""


def _uniform(fan_in: int) -> Config:
    return {"class_name": "RandomUniform", "config": {"minval": -(fan_in**-0.5), "maxval": fan_in**-0.5}}
