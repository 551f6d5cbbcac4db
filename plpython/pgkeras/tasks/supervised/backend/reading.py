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
from pgkeras.sources.readings.spec import Reading
from pgkeras.spec.encoding import Encoding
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
    marks_missing_targets: bool
    """Whether the target is a text in which some rows have a marker such as NA."""

    def column(self, stored: Column | None) -> Column | None:
        """Return a column of the user's table as it is in `source`."""
        return stored and self.became[stored.name][0]

    def completed(self, encoding: Encoding) -> Encoding:
        """Return a new model's encoding with the readings of its parts. Its classes keep the type that they had."""
        (target,), stored = encoding.targets, self.stored_target
        used = {part.name for part in encoding.parts}
        if target.IS_CLASS and is_text(stored):
            target = target.with_label_type(LabelType(stored.type, stored.base))
            used -= set() if self.marks_missing_targets else {target.name}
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
    settled = [column.name for column in [*selection.columns, target]] if previous else []
    words = dict(selection.choices)
    if options.task_for(replace(target, kind="number")) == REGRESSION:
        words.setdefault(target.name, "number")
    may_read_target = options.stated_task != CLASSIFICATION and (is_text(target) or target.base == "money")
    if options.features is None:  # The primary key will be left out, however it is written.
        settled += [each.name for each in selection.columns if each.in_primary_key and each.name not in words]
    undecided = [each for each in [*columns, *[target] * may_read_target] if each.name not in settled]
    found = [
        each
        for each in find_readings(session, source.steady, undecided, words)
        if each.reading.column != target.name or _is_quantity(each, target.name in words)
    ]
    note_readings(session, found)
    readings = [*kept, *(each.reading for each in found)]
    whole = {each.reading.name for each in found if _is_integer(each)}
    marks_missing_targets = any(
        each.text and each.text.rows < session.value(f"SELECT count({target.sql}) FROM {source.steady.sql}")
        for each in found
        if each.reading.name == target.name
    )
    with read_source(session, source, columns, readings, whole) as (source, became):
        selection = replace(
            selection,
            target=source.target,
            columns=[each for column in selection.columns for each in became.get(column.name, [column])],
            choices={name: word for name, word in selection.choices.items() if word not in WORDS},
            pieces={each.name for each in readings if each.name != each.column},
        )
        yield ReadSource(source, selection, readings, became, target, marks_missing_targets)


def _is_quantity(target: Found, is_asked_for: bool) -> bool:
    """A few labels such as '3 stars' stay text, so that predictions are spelt as they are."""
    if target.text is None:
        return True
    is_label = target.text.is_whole and not (target.text.has_many_values or target.text.is_bare or is_asked_for)
    return isinstance(target.reading.format, spec.Numeral) and not is_label


def _is_integer(found: Found) -> bool:
    text = found.text
    if text is None or not isinstance(found.reading.format, spec.Numeral):
        return False
    return text.is_whole and max(-text.low, text.high) <= _LARGEST_INTEGER
