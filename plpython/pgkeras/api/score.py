"""madlib_score."""

from __future__ import annotations

from pgkeras.db import catalog, models
from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.serving import answers
from pgkeras.engine.serving.scoring import Scorer
from pgkeras.engine.serving.unseen import note_unseen_categories
from pgkeras.entry import entry
from pgkeras.sources.readings.backend.unreadable import checked
from pgkeras.sources.source import stream_source


@entry
def score_query(
    session: Session,
    model: str | None,
    source: str | None,
    id_column: str | None,
    probabilities: bool | None,
    label: str | None,
) -> list[str]:
    """Return the query that gives the rows of madlib_score, and its parameter."""
    dialect(session).require_whole_view(session, "madlib_score")
    stored = models.read_model(session, models.model_table(session, model))
    relation = stream_source(session, source, stored.encoding.related)
    key = catalog.pick(catalog.columns(session, relation), id_column, relation, "id_column")
    scorer = Scorer(Cluster(session, use_gpus=False), stored)
    note_unseen_categories(session, stored.encoding, stored.encoding.features, relation)
    relation = checked(session, stored.encoding.readings_of(stored.encoding.features), relation)
    results = answers.table_answers(session, stored, bool(probabilities), label)
    scores = results.query(scorer.predictions(relation, f"{key.sql}::text", results.form))
    query = f"SELECT id, prediction::text, probability, probabilities FROM ({scores}) scores"
    return [query, scorer.request(results.form)]
