"""madlib_score."""

from __future__ import annotations

from pgkeras.db import catalog, models
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.serving import answers
from pgkeras.engine.serving.scoring import Scorer
from pgkeras.engine.serving.unseen import note_unseen_categories
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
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
    key = _key(session, relation, id_column)
    scorer = Scorer(Cluster(session, use_gpus=False), stored)
    comes_once = dialect(session).may_stream(session, relation)
    note_unseen_categories(session, stored.encoding, stored.encoding.features, relation)
    relation = checked(session, stored.encoding.readings_of(stored.encoding.features), relation)
    results = answers.table_answers(session, stored, bool(probabilities), label)
    scores = results.query(scorer.predictions(relation, f"{key.sql}::text", results.form))
    query = f"SELECT id, prediction::text, probability, probabilities FROM ({scores}) scores"
    return [query, scorer.request(results.form, comes_once)]


def _key(session: Session, relation: Relation, id_column: str | None) -> Column:
    columns = catalog.columns(session, relation)
    try:
        return catalog.pick(columns, id_column, relation, "id_column")
    except PgKerasError as error:
        if "," in (id_column or ""):
            error.hint = (
                "id_column names one column. For a key of several, pass a query that makes them one, "
                "as in 'SELECT *, ROW(a, b)::text AS key FROM t', or use madlib_predict_table with keep."
            )
        raise
