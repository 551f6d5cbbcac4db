"""Applying readings to a fit's source, so that the later steps see only ordinary columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pgkeras import errors
from pgkeras.columns.backend import association, numbered
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, LabelType
from pgkeras.db.catalog import Column, column_names, is_text
from pgkeras.db.models import Model
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import REPEATS
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError, excerpt
from pgkeras.sources.readings import spec
from pgkeras.sources.readings.backend import patterns
from pgkeras.sources.readings.backend.copying import read_source
from pgkeras.sources.readings.backend.expressions import read_column, written_sql
from pgkeras.sources.readings.backend.finding import WORDS, Found, find_readings, note_readings, unused_name
from pgkeras.sources.readings.backend.texts import FormatMatch, encoding_argument
from pgkeras.sources.readings.backend.truths import find_truth
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.readings.spec import Reading
from pgkeras.spec.encoding import Encoding
from pgkeras.tasks.supervised.backend.design import states_inputs
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import Selection

_LARGEST_INTEGER = 2**53
_BOUND = re.compile(r"[0-9]+(?:[.][0-9]+)?")
_LEAST_DOUBTFUL_SHARE = 0.1
"""Fewer dashes than this in a target are taken for missing values without asking."""


@dataclass(frozen=True)
class ReadSource:
    source: Source
    selection: Selection
    readings: Sequence[Reading]
    became: Mapping[str, Sequence[Column]]
    stored_target: Column
    of_target: Found | None

    def column(self, stored: Column | None) -> Column | None:
        """Return a column of the user's table as it is in `source`."""
        return stored and self.became[stored.name][0]

    def completed(self, encoding: Encoding) -> Encoding:
        """Return a new model's encoding with the readings of its parts. Its classes keep the type that they had."""
        (target,), stored = encoding.targets, self.stored_target
        used = {part.name for part in encoding.parts}
        found = self.of_target
        if target.IS_CLASS and found and (found.text is None or found.text.is_bare):
            target = target.with_label_type(LabelType(stored.type, stored.base))
            used -= {target.name} if found.text and not (found.text.markers or found.reading.words) else set()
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
    """Apply the readings to `columns`, which are all that the fit uses but the target.

    A warm start keeps `previous`'s.
    """
    target, kept = source.target, previous.encoding.readings if previous else []
    decided = [*selection.columns, selection.weights] if previous else _unwanted(options, selection)
    undecided = [each for each in columns if each not in decided and each not in selection.group_keys]
    check_readable(session, kept, source.steady)
    found = find_readings(session, source.steady, undecided, selection.choices, meanings=selection.meanings)
    of_target = None if previous else _target_reading(session, options, source, selection)
    if not states_inputs(options):
        labelled = _as_target(session, source, of_target.reading) if of_target else source
        found = [*_with_words(session, labelled, selection, found)]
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
        yield ReadSource(source, selection, readings, became, target, of_target)


def _unwanted(options: Options, selection: Selection) -> list[Column]:
    """Return the columns that are left out however they are written, unless an argument names them."""
    if options.features is not None:
        return []
    named, has_fixed_width = {*selection.choices, options.validation_by}, states_inputs(options)
    return [
        each
        for each in selection.columns
        if each.name not in named and (each.in_primary_key or (has_fixed_width and each.type_class == "other"))
    ]


def _with_words(session: Session, source: Source, selection: Selection, found: Sequence[Found]) -> Iterator[Found]:
    """Follow each feature that has words among its values by a category of those words."""
    columns = {column.name: column for column in selection.columns}
    taken: set[str] = set()
    for each in found:
        yield each
        reading = each.reading
        if each.text is None or reading.column not in columns:
            continue
        stated = selection.meanings.get(reading.column, {})
        words = [word for word in each.text.words if word.rows >= REPEATS and word.word not in stated]
        texts = [word.word for word in words]
        if not all(word.is_marker for word in words) or _differ(session, source, columns, reading, texts):
            taken = taken or {*column_names(session, source.relation), *(other.reading.name for other in found)}
            name = unused_name(f"{reading.name}.word", taken)
            yield Found(replace(reading, name=name, format=spec.Word(), words=dict.fromkeys(texts)))


def _differ(
    session: Session, source: Source, columns: Mapping[str, Column], reading: Reading, markers: Sequence[str]
) -> bool:
    """Return whether the target shows that two markers mean different things, as 'None' and the empty text may."""
    if not {*markers}.intersection(patterns.MISSING_OR_ZERO):
        return False
    text, texts = written_sql(reading, columns[reading.column]), sorted({"", *markers})
    word = f"coalesce({patterns.word_sql(text)}, '')"
    tables = association.contingency_tables(session, source, word, texts, [source.target])
    pairs = [*itertools.combinations(texts, 2)]
    return any(association.compare(each[a], each[b]).is_significant(len(pairs)) for each in tables for a, b in pairs)


def _target_reading(session: Session, options: Options, source: Source, selection: Selection) -> Found | None:
    target, words = source.target, dict(selection.choices)
    if not (is_text(target) or target.base == "money"):
        return None
    if options.task_for(replace(target, type_class="number")) == REGRESSION:
        words.setdefault(target.name, "number")
    if target.name not in {*words, *selection.meanings} and is_text(target):
        truth = find_truth(session, source.steady, target)
        if truth:
            return truth
    if options.stated_task == CLASSIFICATION and target.name not in selection.meanings:
        return None
    stated = selection.meanings.get(target.name, {})
    for found in find_readings(session, source.steady, [target], words, False, selection.meanings):
        if found.text is None:
            return found
        if target.name in words or stated or not _are_labels(session, source, found.reading, found.text):
            _require_meanings(target, found.text, stated)
            return found
    return None


def _as_target(session: Session, source: Source, reading: Reading) -> Source:
    """Return the source with a target that is computed by its reading."""
    target = source.target
    return replace(source, target=read_column(session, reading, {target.name: target}) or target)


def _are_labels(session: Session, source: Source, reading: Reading, text: FormatMatch) -> bool:
    """Return whether a few labels such as '3 stars' should stay text, so that predictions keep that spelling."""
    if not text.is_whole or text.has_many_values or text.is_bare or text.markers or text.spellings > text.values:
        return False
    return numbered.names_classes(session, _as_target(session, source, reading), text.rows)


def _require_meanings(target: Column, text: FormatMatch, stated: Collection[str]) -> None:
    """Refuse a target with a common word of unknown meaning, since skipping its rows would bias every prediction."""
    rows, unknown = text.rows + text.markers + text.unreadable, [each for each in text.words if each.word not in stated]
    words = [each for each in unknown if not each.is_marker]
    dashes = [each for each in unknown if each.word in patterns.MISSING_OR_ZERO and not text.has_zero]
    doubtful = words if text.has_common_words else []
    if sum(each.rows for each in dashes) >= max(REPEATS, _LEAST_DOUBTFUL_SHARE * rows):
        doubtful = [*doubtful, *dashes]
    if not doubtful:
        return
    listed = ", ".join(f"'{excerpt(each.spelling)}' in {plural(each.rows, 'row')}" for each in doubtful)
    guesses = {each.spelling: float(bound[0]) if (bound := _BOUND.search(each.word)) else 0 for each in doubtful}
    raise PgKerasError(
        errors.DATA_EXCEPTION,
        f'the target "{target.name}" has numbers, but also {listed}',
        "A word may stand for a number, such as zero, or for a missing value, and the predictions depend on which.",
        f"Give each word its number, as in {encoding_argument(target.name, guesses)}, or null to skip its rows. "
        "If the values are labels, pass task := 'classification'.",
    )


def _is_integer(found: Found) -> bool:
    text = found.text
    if text is None or not isinstance(found.reading.format, spec.Numeral):
        return False
    numbers = [text.low, text.high, *filter(None, found.reading.words.values())]
    return text.is_whole and all(each == int(each) and abs(each) <= _LARGEST_INTEGER for each in numbers)
