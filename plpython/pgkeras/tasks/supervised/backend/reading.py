"""Applying readings to a fit's source, so that the later steps see only ordinary columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, LabelType
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.models import Model
from pgkeras.db.session import Session
from pgkeras.engine.profile.source import Source
from pgkeras.sources.readings import spec
from pgkeras.sources.readings.backend.copying import read_source
from pgkeras.sources.readings.backend.finding import WORDS, Found, find_readings, note_readings
from pgkeras.sources.readings.backend.texts import Finding
from pgkeras.sources.readings.spec import Reading
from pgkeras.spec.encoding import Encoding
from pgkeras.tasks.supervised.backend.design import states_inputs
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import Selection

_LARGEST_INTEGER = 2**53


@dataclass(frozen=True)
class ReadSource:
    source: Source
    selection: Selection
    readings: Sequence[Reading]
    became: Mapping[str, Sequence[Column]]
    stored_target: Column
    target_text: Finding | None
    """These are the facts about a target that is read from text."""

    def column(self, stored: Column | None) -> Column | None:
        """Return a column of the user's table as it is in `source`."""
        return stored and self.became[stored.name][0]

    def completed(self, encoding: Encoding) -> Encoding:
        """Return a new model's encoding with the readings of its parts. Its classes keep the type that they had."""
        (target,), stored = encoding.targets, self.stored_target
        used = {part.name for part in encoding.parts}
        if target.IS_CLASS and self.target_text and self.target_text.is_bare:
            target = target.with_label_type(LabelType(stored.type, stored.base))
            used -= set() if self.target_text.markers else {target.name}
        readings = [*encoding.readings, *(each for each in self.readings if each.name in used)]
        return replace(encoding, targets=[target], readings=readings)


@contextmanager
def read(
    session: Session,
    options: Options,
    source: Source,
    selection: Selection,
    columns: Sequence[Column],
    previous: Model | None,
) -> Iterator[ReadSource]:
    """`columns` are all those that the fit uses, but for the target. A warm start keeps the readings of `previous`."""
    target, kept = source.target, previous.encoding.readings if previous else []
    settled = [*selection.columns, selection.weights] if previous else _unwanted(options, selection)
    undecided = [each for each in columns if each not in settled]
    found = find_readings(session, source.steady, undecided, selection.choices)
    of_target = None if previous else _target_reading(session, options, source, selection)
    found += [of_target] if of_target else []
    note_readings(session, found)
    readings = [*kept, *(each.reading for each in found)]
    whole = {each.reading.name for each in found if _is_integer(each)}
    with read_source(session, source, columns, readings, whole) as (source, became):
        selection = replace(
            selection,
            target=source.target,
            columns=[each for column in selection.columns for each in became.get(column.name, [column])],
            choices={name: word for name, word in selection.choices.items() if word not in WORDS},
            pieces={each.name for each in readings if each.name != each.column},
        )
        yield ReadSource(source, selection, readings, became, target, of_target.text if of_target else None)


def _unwanted(options: Options, selection: Selection) -> list[Column]:
    """Return the columns that are left out however they are written, unless an argument names them."""
    if options.features is not None:
        return []
    named, has_fixed_width = {*selection.choices, options.validation_by}, states_inputs(options)
    return [
        each
        for each in selection.columns
        if each.name not in named and (each.in_primary_key or (has_fixed_width and each.kind == "other"))
    ]


def _target_reading(session: Session, options: Options, source: Source, selection: Selection) -> Found | None:
    """A few labels such as '3 stars' stay text, so that predictions are spelt as they are."""
    target, words = source.target, dict(selection.choices)
    if options.stated_task == CLASSIFICATION or not (is_text(target) or target.base == "money"):
        return None
    if options.task_for(replace(target, kind="number")) == REGRESSION:
        words.setdefault(target.name, "number")
    for found in find_readings(session, source.steady, [target], words, finds_times=False):
        text = found.text
        may_be_labels = text and text.is_whole and not (text.has_many_values or text.is_bare or text.markers)
        if target.name in words or not may_be_labels:
            return found
    return None


def _is_integer(found: Found) -> bool:
    text = found.text
    if text is None or not isinstance(found.reading.format, spec.Numeral):
        return False
    return text.is_whole and max(-text.low, text.high) <= _LARGEST_INTEGER
