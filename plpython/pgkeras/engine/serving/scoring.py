"""Applying a stored model to a whole table, on every site at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pgkeras.db import citus, hashing, models, pinning, store
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import Cluster, cluster_job
from pgkeras.engine.driver.parallelism import threads_for
from pgkeras.engine.driver.passes import summarise
from pgkeras.engine.packing.files import extra_rows_sql
from pgkeras.engine.packing.pack import grouping_by_sort, rows_per_buffer
from pgkeras.engine.packing.rows import part_columns, record_sql, target_column
from pgkeras.engine.serving import cache
from pgkeras.engine.serving.answers import numbers_in_row
from pgkeras.engine.survey.targets import count_rows
from pgkeras.protocol import rows_for_outputs
from pgkeras.spec import row_formulas
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.codec import SomeMessage
from pgkeras.spec.messages.passes import Scored, Scores
from pgkeras.spec.messages.profiling import Binned
from pgkeras.spec.messages.serving import Evaluation, Form, ModelChoice, Prediction, RowLayout, Shuffles, TableForm
from pgkeras.spec.messages.site import Replies
from pgkeras.spec.network import topology

_BUCKETS_PER_SITE = 16
"""Hashing spreads this many buckets about evenly over the sites."""
_BATCH_ROWS = 16_384
"""The answers for this many rows fit in the default work_mem."""
_BATCH_NUMBERS = 256 * 1024
_BATCH_KEPT_BYTES = 4 * 1024**2


@dataclass
class Scorer:
    cluster: Cluster
    model: StoredModel

    @property
    def buffer_rows(self) -> int:
        """Return the rows of a buffer: few enough that neither they nor the network's outputs take much memory."""
        encoding = self.model.encoding
        return min(rows_per_buffer(encoding), rows_for_outputs(sum(target.width for target in encoding.targets)))

    def evaluate(self, source: Relation) -> Scores:
        """Score the model on the rows that have a target."""
        buffers = self.buffers(self.labelled_records(source), self.buffer_rows)
        scores = self.evaluate_buffers(buffers, "records")
        session = self.cluster.session
        if not (scores.rows and dialect(session).may_stream(session, source)):
            count_rows(session, source, source, target_column(session, self.model.encoding, source))
        return scores

    def labelled_records(self, source: Relation) -> str:
        """Return a query with the column record, for the rows that have a target."""
        require_target(self.model)
        encoding = self.model.encoding
        record = record_sql(self.cluster.session, encoding, source, with_targets=True)
        targets = part_columns(self.cluster.session, encoding, encoding.targets, source)
        labelled = " AND ".join(f"{target.value_sql} IS NOT NULL" for target in targets)
        rows = citus.rows_here(self.cluster.session, source, record)
        return f"SELECT {record} AS record, 0 AS id FROM {rows} WHERE {labelled}"

    def evaluate_buffers(self, buffers: str, layout: RowLayout) -> Scores:
        results = self.run_pass(buffers, layout, Scored)
        return summarise(self.cluster, self.model.training.recipe, results)

    def count_in_bins(self, records: str) -> list[Binned]:
        return self.run_pass(self.buffers(records, rows_per_buffer(self.model.encoding)), "records", Binned)

    def run_pass(
        self, buffers: str, layout: RowLayout, result_type: type[SomeMessage], shuffles: Shuffles | None = None
    ) -> list[SomeMessage]:
        """Run a pass over `buffers`, a query with the columns bucket and buffer. Each bucket goes to one worker."""
        session, counts_bins = self.cluster.session, result_type is Binned
        choice = self._choice(with_keras=not counts_bins and _is_scored_by_keras(self.model))
        rows = session.rows(
            f"""SELECT bucket, ({session.internal("evaluate_step")}($1, buffer)).value
                FROM ({buffers}) buffers GROUP BY bucket""",
            codec.to_text(Evaluation(choice, layout, shuffles, counts_bins)),
        )
        results = []
        for row in sorted(rows, key=lambda row: row["bucket"]):
            (reply,) = codec.from_text(Replies, row["value"]).replies
            results.append(codec.from_frame(result_type, reply.header))
        return results

    def predict(
        self, source: Relation, id_sql: str, form: TableForm, statement: Callable[[str], str], kept: Sequence[str] = ()
    ) -> int:
        """Run the statement that wraps `predictions`, and return the number of rows that it wrote."""
        session = self.cluster.session
        plan = session.prepare(statement(self.predictions(source, id_sql, form, kept=kept)), ["text"])
        return int(session.execute(plan, [self.request(form)]).nrows())

    def probabilities_by_id(self, source: Relation, id_sql: str) -> list[tuple[Any, list[float]]]:
        """Fetch each row's id with its probabilities or its numbers. Use it only on a sample."""
        query = f"SELECT ids, numbers FROM {self.predictions(source, id_sql, 'probabilities')}"
        pairs = []
        for buffer in self.cluster.session.rows(query, self.request("probabilities")):
            width = len(buffer["numbers"]) // len(buffer["ids"])
            pairs += [(key, buffer["numbers"][n * width : (n + 1) * width]) for n, key in enumerate(buffer["ids"])]
        return pairs

    def count_answers(self, source: Relation, label: str) -> list[Row]:
        """Return the `total` of each `label`, an expression, with each `answer`, a class number.

        NULL labels are left out.
        """
        return self.cluster.session.rows(
            f"""SELECT label, answer::int, count(*) AS total FROM (
                    SELECT unnest(ids) AS label, unnest(numbers[1:cardinality(ids)]) AS answer
                    FROM {self.predictions(source, label, "answers", f"{label} IS NOT NULL")}
                ) answers GROUP BY 1, 2""",
            self.request("answers"),
        )

    def predictions(
        self, source: Relation, id_sql: str, form: TableForm, condition: str = "true", kept: Sequence[str] = ()
    ) -> str:
        """Return a FROM item with each buffer's `ids` and `numbers`, whose parameter $1 is the result of `request`.

        With `kept` columns, each of the ids is a row: the id, and then those.
        """
        record = record_sql(self.cluster.session, self.model.encoding, source, with_targets=False)
        others = "".join(f", {column} AS kept{number}" for number, column in enumerate(kept))
        rows = citus.rows_here(self.cluster.session, source, record, id_sql, others, condition)
        records = f"SELECT {record} AS record, {id_sql} AS id{others} FROM {rows} WHERE {condition}"
        buffers = self.buffers(records, self._batch_rows(form), len(kept))
        numbers = f"({self.cluster.session.internal('predict_buffer')}($1, buffer)).value::float8[] AS numbers"
        return f"(SELECT ids, {numbers} FROM ({buffers}) buffers OFFSET 0) predictions"

    def _batch_rows(self, form: TableForm) -> int:
        """Return the rows in a buffer of predictions, which are fewer because their numbers come back as text."""
        answered = max(1, _BATCH_NUMBERS // numbers_in_row(self.model, form))
        return min(self.buffer_rows, answered, _BATCH_ROWS)

    def request(self, form: Form, notes_new_groups: bool = False) -> str:
        choice = self._choice(with_keras=not topology.is_dense(self.model.architecture))
        return codec.to_text(Prediction(choice, form, notes_new_groups))

    def buffers(self, rows: str, most_rows: int, kept: int = 0, bucket: str | None = None) -> str:
        """Group a query's columns record and id into buffers, without gathering them in one place.

        `bucket` is an expression for the rows that must have a result of their own.
        """
        window = ""
        if bucket or self.cluster.site_count > 1:
            buckets = _BUCKETS_PER_SITE * self.cluster.site_count
            bucket = bucket or f"{hashing.number_sql(self.cluster.session, 'record', 7)} % {buckets}"
            # Rows arrive from the segments in any order, and a row's place in a batch can change its last bit.
            window = "PARTITION BY bucket ORDER BY record"
        ids, place = "id", f"row_number() OVER ({window})"
        extra_rows = [extra_rows_sql("record", most_rows)] if self.model.encoding.files else []
        if kept:  # The row is made only here, since Greenplum cannot send one of no named type between segments.
            ids = f"ROW(id, {', '.join(f'kept{number}' for number in range(kept))})"
            extra_rows.append(f"pg_column_size({ids}) / {_BATCH_KEPT_BYTES // most_rows}")
        if extra_rows:  # A large row counts as several.
            place = f"sum(1 + {' + '.join(extra_rows)}) OVER ({window} ROWS UNBOUNDED PRECEDING)"
        return f"""SELECT bucket, array_agg({ids}) AS ids, string_agg(record, '') AS buffer FROM (
                SELECT *, ({place} - 1) / {most_rows} AS n
                FROM (SELECT *, {bucket or 0} AS bucket FROM ({rows} OFFSET 0) records) dealt
            ) numbered GROUP BY bucket, n"""

    def _choice(self, with_keras: bool) -> ModelChoice:
        model, cluster = self.model, self.cluster
        threads = threads_for(cluster, [model.architecture], 1) if with_keras else 1
        runtimes = []  # One thread is enough here, so the worker keeps whatever runtime it has.
        if threads > 1 or cluster.use_gpus:
            runtimes = [cluster.runtime(site, threads) for site in range(cluster.site_count)]
        return ModelChoice(
            schema=model.table.schema,
            table=model.table.name,
            key=model.mst_key,
            fit_id=model.fit_id,
            token=cache.pin(cluster.session, model.table, model.mst_key),
            job=cluster.job,
            runtimes=runtimes,
        )


def _is_scored_by_keras(model: StoredModel) -> bool:
    """Return whether scoring will start Keras, so that it can start early. The worker may find further reasons."""
    recipe = model.training.recipe
    formulas = [row_formulas.find(recipe.loss, row_formulas.LOSSES)]
    formulas += [row_formulas.find_metric(call, units=1) for call in recipe.metrics]
    return not (topology.is_dense(model.architecture) and all(formulas))


def require_target(model: StoredModel) -> None:
    model.encoding.targets[0].require_truths(model.table)


@contextmanager
def scorer(session: Session, model: StoredModel, use_gpus: bool = False, scores: bool = True) -> Iterator[Scorer]:
    """Yield a model to apply within a job. Without `scores`, the job will compute no loss."""
    with cluster_job(session, use_gpus) as cluster:
        cluster.hold_here(import_keras=dialect(session).local_sites and scores and _is_scored_by_keras(model))
        with scorer_on(cluster, model) as applied:
            yield applied


@contextmanager
def predictor(session: Session, model: StoredModel, use_gpus: bool) -> Iterator[Scorer]:
    """Yield a model to predict with.

    It has no job, whose failure would end the workers, unless it must give back a GPU.
    """
    if use_gpus:
        with scorer(session, model, use_gpus) as applied:
            yield applied
    else:
        with engine_settings(session), scorer_on(Cluster(session, use_gpus=False), model) as applied:
            yield applied


@contextmanager
def scorer_on(cluster: Cluster, model: StoredModel) -> Iterator[Scorer]:
    session = cluster.session
    with grouping_by_sort(session), pinning.on_sites(session):
        if dialect(session).sites_can_read(session, model.table):
            yield Scorer(cluster, model)
        else:
            with store.scratch_model(session, model, list(models.weight_parts(session, model))) as copy:
                yield Scorer(cluster, copy)
