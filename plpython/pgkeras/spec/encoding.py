"""How columns become a network's inputs, and its outputs an answer. Every model stores its encoding."""

from __future__ import annotations

import bisect
import functools
import importlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Optional, cast

from pgkeras import limits
from pgkeras.columns.registry import EXTRA_KINDS, FEATURE_KINDS, GROUP_KEY_KIND, TARGET_KINDS
from pgkeras.columns.spec import Extra, Feature, Part, Target
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.networks.inputs import registry
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values
from pgkeras.sources.readings.spec import Reading
from pgkeras.spec.encoders import EncoderName
from pgkeras.spec.groups import Group
from pgkeras.spec.related import Related
from pgkeras.spec.serialiser import damaged
from pgkeras.tasks.registry import task_specs

if TYPE_CHECKING:
    from pgkeras.columns.group_key.spec import GroupKey

for _kind in (
    *FEATURE_KINDS,
    *TARGET_KINDS,
    *EXTRA_KINDS,
    GROUP_KEY_KIND,
):  # A stored kind is looked for among the subclasses that exist.
    importlib.import_module(f"pgkeras.columns.{_kind}.spec")
task_specs()


@dataclass
class Encoding:
    features: list[Feature]
    targets: list[Target]
    """There is one target for each of the network's outputs."""
    joined: bool = True
    """This says whether the features are flattened and joined. If not, each is an input with its own shape."""
    readings: list[Reading] = field(default_factory=list)
    """A part without a reading takes the column of its name as it is."""
    stored_predictions: list[str] = field(default_factory=list)
    """These are the columns that the fit left out because they hold predictions of the target.

    Later fits leave them out too.
    """
    extras: list[Extra] = field(default_factory=list)
    """A record has these fields whenever it has the targets. There is at most one of each kind."""
    related: Optional[Related] = None  # noqa: UP045 - Python 3.9 evaluates it.
    """This says how some of the columns are computed from other tables."""
    features_per_input: list[int] = field(default_factory=list)
    """If the features are not all joined, this says how many each input takes in turn. By default each takes one."""
    groups: list[Group] = field(default_factory=list)
    """These are the groups of group_by that have weights of their own, in the order of those weights."""

    def __post_init__(self) -> None:
        if not self.network_features or not self.targets:
            raise damaged("It has no features or no target.")
        _check_limit("features", len(self.features), limits.MAX_FEATURES)
        for part in self.parts:
            if not part.is_sound():
                raise damaged(f'The encoding of "{part.name}" is impossible.')
        for reading in self.readings:
            if not reading.format.is_sound():
                raise damaged(f'The reading of "{reading.name}" is impossible.')
        if self.related:
            self.related.check()
        if not self.joined and self.inputs != [Values(self.width)]:
            raise damaged("The default network's inputs need joined features.")
        counts = self.features_per_input
        if counts and (self.joined or min(counts) < 1 or sum(counts) != len(self.network_features)):
            raise damaged("Its features do not fit its inputs.")
        if any(each.follows not in (None, *(feature.name for feature in self.features)) for each in self.targets):
            raise damaged("Its labels follow a feature that it lacks.")
        if any(each.IS_GROUP_KEY for each in self.network_features) or not all(map(self._fits, self.groups)):
            raise damaged("Its groups do not fit its columns.")
        _check_limit("values in a row", self.width, limits.MAX_ROW_VALUES)
        _check_limit("encoders", len(self.encoders), limits.MAX_ENCODERS)

    @property
    def parts(self) -> list[Part]:
        """Return the features, the targets and the extras, in the order of a record."""
        return [*self.features, *self.targets, *self.extras]

    @property
    def group_keys(self) -> list[GroupKey]:
        """Return the columns of group_by, which are the first features."""
        return cast("list[GroupKey]", [*itertools.takewhile(lambda each: each.IS_GROUP_KEY, self.features)])

    @property
    def network_features(self) -> list[Feature]:
        return self.features[len(self.group_keys) :]

    @property
    def mean_weight(self) -> float:
        return math.prod(extra.mean_weight for extra in self.extras)

    def reading_of(self, part: Part) -> Reading | None:
        return next((reading for reading in self.readings if reading.name == part.name), None)

    def readings_of(self, parts: Sequence[Part]) -> list[Reading]:
        return [reading for reading in map(self.reading_of, parts) if reading]

    def columns_of(self, parts: Sequence[Part]) -> list[str]:
        """Return the names of the columns that the parts were trained on."""
        origins = {reading.name: reading.columns for reading in self.readings}
        return list(dict.fromkeys(name for part in parts for name in origins.get(part.name, [part.name])))

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def inputs(self) -> list[InputGroup]:
        """Return the inputs that the features feed when they are joined."""
        return registry.joined(share for feature in self.features for share in feature.inputs)

    @functools.cached_property
    def encoders(self) -> list[EncoderName]:
        return list(dict.fromkeys(name for feature in self.features for name in feature.encoders))

    @property
    def files(self) -> list[Feature]:
        """Return the features whose columns hold files."""
        return [feature for feature in self.features if feature.IS_FILE]

    @property
    def has_pixels(self) -> bool:
        return any(feature.HAS_PIXELS for feature in self.features)

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        if self.joined:
            return [(group.width,) for group in self.inputs]
        return [
            tuple(features[0].row_shape) if len(features) == 1 else (sum(each.width for each in features),)
            for features in self.input_features
        ]

    @property
    def input_features(self) -> list[list[Feature]]:
        """Return the features of each input of a network that the user gave."""
        features = self.network_features
        counts = [len(features)] if self.joined else self.features_per_input or [1] * len(features)
        return [features[end - count : end] for count, end in zip(counts, itertools.accumulate(counts))]

    @property
    def ragged_inputs(self) -> list[int]:
        """Return the positions of the inputs whose rows differ in length."""
        groups = [] if self.joined else self.input_features
        return [number for number, features in enumerate(groups) if len(features) == 1 and features[0].IS_RAGGED]

    def features_at(self, input_number: int, positions: Sequence[int]) -> list[tuple[Feature, list[int]]]:
        """Return the features that fill these positions in a flattened row of an input, each with its positions."""
        features = self.features if self.joined else self.input_features[input_number]
        if not self.joined and len(features) == 1:
            return [(features[0], list(positions))]
        group = type(self.inputs[input_number]) if self.joined else Values
        ends = list(itertools.accumulate(feature.width_in(group) for feature in features))
        owned: dict[int, list[int]] = {}
        for position in positions:
            owned.setdefault(bisect.bisect_right(ends, position), []).append(position)
        return [(features[number], filled) for number, filled in owned.items()]

    def _fits(self, group: Group) -> bool:
        own, (shared, *others) = group.target, self.targets
        is_alike = own is None or (type(own) is type(shared) and own.width == shared.width and own.is_sound())
        return is_alike and not others and 0 < len(group.codes) == len(self.group_keys)


def shape_text(shape: object) -> str:
    """Return a shape as messages show it: [28, 28]."""
    return str(list(shape)) if isinstance(shape, (list, tuple)) else str(shape)


def _check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise PgKerasError(LIMIT_EXCEEDED, f"the model would have {count} {what}, and the limit is {limit}")
