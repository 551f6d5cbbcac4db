"""Permutation importance, computed where the rows are."""

from __future__ import annotations

import math

from pgkeras.db.names import Relation
from pgkeras.engine.driver.passes import derived_seed
from pgkeras.engine.packing.files import rows_with_files
from pgkeras.engine.packing.pack import dealt_buffers, split_by_hash
from pgkeras.engine.packing.rows import target_column
from pgkeras.engine.serving.scoring import Scorer
from pgkeras.engine.survey.targets import count_rows
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.messages.serving import Rises, Shuffles

# Even the widest rows need others beside them to swap values with.
_LEAST_BUFFER_ROWS = 16
# A pass costs as much as the table is wide. With one for every feature, the time would grow as the width squared.
_MOST_PASSES = 50
_LEAST_ROWS_FOR_FEATURE = 100


def loss_rises(applied: Scorer, source: Relation, seed: int, repeats: int) -> list[list[float]]:
    """Return the rise in the mean loss for each feature and repeat. The rows' physical order has no effect."""
    session, encoding = applied.cluster.session, applied.model.encoding
    records = applied.labelled_records(source)
    rows = count_rows(session, source, source, target_column(session, encoding, source))
    buffers = math.ceil(rows / max(rows_with_files(session, encoding, source, applied.buffer_rows), _LEAST_BUFFER_ROWS))
    dealt = dealt_buffers(split_by_hash(session, records, seed, 0), 1, buffers)
    query = f"SELECT n AS bucket, buffer FROM ({dealt}) dealt_buffers"
    at_once = max(1, min(math.ceil(len(encoding.features) / _MOST_PASSES), rows // _LEAST_ROWS_FOR_FEATURE))
    results = applied.run_pass(query, "records", Rises, Shuffles(derived_seed(seed), repeats, at_once))
    scored = sum(result.rows for result in results)
    if scored < 2:
        message = f"importance needs at least 2 rows with a target that the model knows, and {source} has {scored}"
        raise PgKerasError(DATA_EXCEPTION, message)
    weight = sum(result.weight for result in results)
    if not weight:
        raise PgKerasError(DATA_EXCEPTION, f"every row of {source} has the weight 0")
    mean_rises = []
    for feature in range(len(encoding.features)):
        by_buffer = [result.rises[feature] for result in results]
        mean_rises.append([sum(in_repeat) / weight for in_repeat in zip(*by_buffer)])
    return mean_rises
