"""madlib_drift."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving import answers
from pgkeras.engine.serving.drift import compare, records_sql, shifts_of, verdict
from pgkeras.engine.serving.scoring import scorer
from pgkeras.engine.serving.unseen import count_new_combinations
from pgkeras.entry import entry
from pgkeras.sources.readings.backend.unreadable import unreadable_shares
from pgkeras.sources.source import open_source
from pgkeras.spec import serialiser
from pgkeras.spec.profile import MISSING, UNSEEN


@entry
def drift(session: Session, model: str | None, source: str | None) -> list[Row]:
    stored = models.read_model(session, models.model_table(session, model))
    relation, features = open_source(session, source, stored.encoding.related), stored.encoding.features
    columns = answers.profile_of(stored, "madlib_drift").columns
    if len(columns) != len(features) or not all(column.is_sound() for column in columns):
        raise serialiser.damaged("Its profile does not fit its features.")
    with session.showing("pgkeras measuring drift"), scorer(session, stored, scores=False) as applied:
        results = applied.count_in_bins(records_sql(session, stored.encoding, relation))
    if not results:
        raise errors.empty_table(relation)

    # Values that cannot be read are binned as NULL.
    unreadable = unreadable_shares(session, stored.encoding.readings_of(features), relation)
    regrouped = count_new_combinations(session, stored.encoding, relation)
    rows: list[Row] = []
    for number, (feature, column) in enumerate(zip(features, columns)):
        then = [histogram.counts for histogram in column.histograms]
        now = [[*map(sum, zip(*parts))] for parts in zip(*(result.counts[number] for result in results))]
        shifts = [shift for pair in zip(column.histograms, now) for shift in shifts_of(*pair)]
        unseen = _share(now, UNSEEN) + unreadable.get(feature.name, 0)
        if feature.IS_GROUP_KEY and regrouped:  # Each column may look as it did, while its rows are in new groups.
            shifts.append(compare([sum(then[0]), 0], [sum(now[0]) - regrouped, regrouped]))
            unseen += regrouped / sum(now[0])
        rows.append(
            {
                "feature": feature.name,
                "distance": max(shift.distance for shift in shifts),
                "missing": max(0.0, _share(now, MISSING) - unreadable.get(feature.name, 0)),
                "unseen": unseen,
                "verdict": verdict(shifts, len(features)),
                "expected_missing": _share(then, MISSING),
                "expected_unseen": _share(then, UNSEEN),
            }
        )
    return sorted(rows, key=lambda row: -row["distance"])


def _share(histograms: Sequence[Sequence[float]], place: int) -> float:
    return max(counts[place] / sum(counts) for counts in histograms)
