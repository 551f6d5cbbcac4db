"""Applying a stored model to a whole table, on every site at once."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pgkeras.db import models, store
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session
from pgkeras.engine.cluster import Cluster, cluster_job
from pgkeras.engine.pack import grouping_by_sort, rows_per_buffer
from pgkeras.engine.rows import record_sql
from pgkeras.engine.targets import count_rows
from pgkeras.engine.training import Scores, summarise, threads_for
from pgkeras.protocol import Header


@dataclass
class Scorer:
    cluster: Cluster
    model: StoredModel

    def evaluate(self, source: Relation) -> Scores:
        """Over the rows that have a target."""
        session, encoding = self.cluster.session, self.model.encoding
        record = record_sql(session, encoding, source, with_targets=True)
        labelled = " AND ".join(f"{identifier(target.name)} IS NOT NULL" for target in encoding.targets)
        rows = f"SELECT {record} AS record, 0 AS id FROM {source.sql} WHERE {labelled}"
        scores = self.evaluate_buffers(self._buffers(rows), "records")
        count_rows(session, source, source, encoding.targets[0].name)
        return scores

    def evaluate_buffers(self, buffers: str, layout: str) -> Scores:
        """`buffers` is a query with the columns bucket and buffer. A bucket is scored by one worker."""
        session = self.cluster.session
        rows = session.rows(
            f"""SELECT bucket, ({session.internal("evaluate_step")}($1, buffer)).value
                FROM ({buffers}) buffers GROUP BY bucket""",
            self._request({"layout": layout}),
        )
        totals = [json.loads(row["value"])[0][1] for row in sorted(rows, key=lambda row: row["bucket"])]
        return summarise(self.cluster, self.model.training.recipe, totals)

    def predict(self, source: Relation, id_column: str, form: str, statement: Callable[[str], str]) -> int:
        """Run the statement made round a FROM item with each buffer's `ids` and `numbers`; returns the rows written.

        With the form `answers`, numbers holds each row's class number or value, then each row's probability.
        With `outputs`, it holds the first row's outputs, all joined, then the second row's, and so on.
        """
        session = self.cluster.session
        record = record_sql(session, self.model.encoding, source, with_targets=False)
        buffers = self._buffers(f"SELECT {record} AS record, {identifier(id_column)} AS id FROM {source.sql}")
        predictions = f"SELECT ids, ({session.internal('predict_buffer')}($1, buffer)).numbers FROM ({buffers}) buffers"
        plan = session.prepare(statement(f"({predictions} OFFSET 0) predictions"), ["text"])
        return int(session.execute(plan, [self._request({"form": form})]).nrows())

    def _buffers(self, rows: str) -> str:
        """Groups a query's columns record and id into buffers, without gathering them in one place."""
        buckets = 1 if self.cluster.site_count == 1 else 16 * self.cluster.site_count
        bucket = "0" if buckets == 1 else f"('x' || substr(md5(record), 1, 7))::bit(28)::int % {buckets}"
        window = "" if buckets == 1 else "PARTITION BY bucket"
        return f"""SELECT bucket, array_agg(id) AS ids, string_agg(record, '') AS buffer FROM (
                SELECT *, (row_number() OVER ({window}) - 1) / {rows_per_buffer(self.model.encoding)} AS n
                FROM (SELECT *, {bucket} AS bucket FROM ({rows} OFFSET 0) records) dealt
            ) numbered GROUP BY bucket, n"""

    def _request(self, more: Header) -> str:
        model, cluster = self.model, self.cluster
        threads = threads_for(cluster, [model.architecture], 1)
        # One thread is enough for a small network, so whatever the worker has will do.
        runtimes = (threads > 1 or cluster.use_gpus) and [
            cluster.runtime(n, threads) for n in range(cluster.site_count)
        ]
        table = [model.table.schema, model.table.name]
        return json.dumps(
            {"table": table, "mst_key": model.mst_key, "fit_id": model.fit_id, "runtimes": runtimes, **more}
        )


@contextmanager
def scorer(session: Session, model: StoredModel, use_gpus: bool = False) -> Iterator[Scorer]:
    with cluster_job(session, use_gpus) as cluster, grouping_by_sort(session):
        cluster.open_here()
        if dialect(session).sites_can_read(session, model.table):
            yield Scorer(cluster, model)
        else:
            with store.scratch_model(session, model, list(models.weight_parts(session, model))) as copy:
                yield Scorer(cluster, copy)
