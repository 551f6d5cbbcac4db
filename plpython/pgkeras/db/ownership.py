"""Telling the tables that pgkeras may replace or drop from a user's own.

Such a table carries a mark: a CHECK constraint that is always true, and whose name says what the table is for. Unlike a
comment, it survives every form of dump and is not the user's to overwrite. It is NOT VALID because `LIKE ... INCLUDING
ALL` makes its copy valid, so a user's clone does not count.

MADlib, 0.1.0 and 0.2.0 left no mark, so their tables are known by all that those programs always gave them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras.db import catalog, group_rows
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, Table
from pgkeras.db.session import Session

_MARKS = "SELECT conname FROM pg_constraint WHERE conrelid = $1::oid AND conname ~ '^pgkeras_' AND NOT convalidated"

# No earlier release gave an output a default, a CHECK or a NOT NULL. A user may since have made its id a primary key.
_OUTPUT_TRAITS = """
SELECT {is_of_0_2} AS is_of_0_2, relchecks > 0 OR EXISTS (
    SELECT 1 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND (atthasdef OR attnotnull AND NOT EXISTS (
        SELECT 1 FROM pg_index WHERE indrelid = c.oid AND indisprimary AND attnum = ANY(indkey)
    ))
) AS is_designed FROM pg_class c WHERE oid = $1::oid
"""


@dataclass(frozen=True)
class Purpose:
    """What a table is for."""

    name: str
    noun: str
    signatures: Sequence[str]
    """An unmarked table has all the columns of one of these."""
    other_columns: str = ""
    """These are the other columns that such a table can have. Any further column is the user's."""
    key: Sequence[str] = ()
    """These are the columns by which a subscriber finds a row."""
    holds_one_row: bool = False
    """This says whether an unmarked table with several rows is a user's, unless the rows are a search's."""

    @property
    def mark(self) -> str:
        return f"pgkeras_{self.name}"

    def is_our_column(self, name: str) -> bool:
        return name.endswith("class_values") or name in " ".join([*self.signatures, self.other_columns]).split()

    def has_its_columns(self, session: Session, table: Relation) -> bool:
        names = set(catalog.column_names(session, table))
        return table.relkind == "r" and any(names >= set(signature.split()) for signature in self.signatures)

    def recognises(self, session: Session, table: Relation) -> bool:
        """Return whether an unmarked table has this purpose."""
        if not self.has_its_columns(session, table):
            return False
        if not self.holds_one_row or "mst_key" in catalog.column_names(session, table):
            return True
        return len(session.rows(f"SELECT 1 FROM ONLY {table.sql} LIMIT 2")) < 2


class ModelPurpose(Purpose):
    def has_its_columns(self, session: Session, table: Relation) -> bool:
        """Return whether the table has a signature's columns.

        MADlib's two model columns count only if it has no others.
        """
        names = catalog.column_names(session, table)
        is_plain = all(map(self.is_our_column, names))
        return super().has_its_columns(session, table) and (is_plain or {"format_version", "fit_id"} <= set(names))


class OutputPurpose(Purpose):
    """The purpose of an output table.

    A user's table might have the same columns, so recognising one takes more proof.
    """

    def has_its_columns(self, session: Session, table: Relation) -> bool:
        names = " ".join(catalog.column_names(session, table))
        return table.relkind == "r" and f" {self.signatures[0]} " in f" {names} "

    def recognises(self, session: Session, table: Relation) -> bool:
        if not self.has_its_columns(session, table):
            return False
        facts = session.rows(_OUTPUT_TRAITS.format(is_of_0_2=dialect(session).is_output_of_0_2), table.oid)[0]
        is_of_0_1 = catalog.column_names(session, table)[1:] == ["prediction", "probability"]
        return bool((facts["is_of_0_2"] or is_of_0_1) and not facts["is_designed"])


class MarkedOutputPurpose(OutputPurpose):
    """The purpose of an output table that no earlier release made, so that only its mark tells it from a user's."""

    def recognises(self, session: Session, table: Relation) -> bool:
        return False


class FeaturesPurpose(MarkedOutputPurpose):
    def has_its_columns(self, session: Session, table: Relation) -> bool:
        return table.relkind == "r" and any(": " in name for name in catalog.column_names(session, table))


_METRIC_COLUMNS = """metrics_elapsed_time metrics_iters metrics_type loss_type model_size
    training_metrics_final training_loss_final training_metrics training_loss
    validation_metrics_final validation_loss_final validation_metrics validation_loss"""

MODEL = ModelPurpose(
    "model",
    "a model's table",
    ["model_weights model_arch"],
    f"format_version fit_id encoding training mst_key __dist_key__ {' '.join(group_rows.COLUMNS)}",
    key=["fit_id"],
    holds_one_row=True,
)
SUMMARY = Purpose(
    "summary",
    "a model's summary",
    [
        "source_table model target task features arguments history trained_at pgkeras_version",
        "source_table model model_arch_table start_training_time end_training_time madlib_version",
    ],
    f"""rows validation_rows epochs best_epoch metrics seconds {_METRIC_COLUMNS}
        dependent_varname independent_varname dependent_vartype num_classes normalizing_const validation_table
        model_id model_type model_info model_selection_table object_table compile_params fit_params num_iterations
        metrics_compute_frequency warm_start use_gpus automl_method automl_params random_state name description""",
    key=["model"],
    holds_one_row=True,
)
STATE = Purpose("state", "a model's state", ["fit_id section part bytes"], key=["fit_id", "section", "part"])
CHECKPOINT = Purpose("checkpoint", "the checkpoint of a fit", [], "section part bytes", key=["section", "part"])
INFO = Purpose(
    "info",
    "the results of a search",
    ["mst_key model_id compile_params fit_params model_type training_loss_final"],
    f"{_METRIC_COLUMNS} s i",
    key=["mst_key"],
)
SELECTION_SUMMARY = Purpose(
    "selection_summary", "a selection table's summary", ["model_arch_table"], "object_table", holds_one_row=True
)
ARCHITECTURES = Purpose(
    "architectures", "an architecture table", ["model_id model_arch __internal_madlib_id__"], key=["model_id"]
)
FUNCTIONS = Purpose("functions", "an object table", ["id name description object"], key=["name"])
ENCODER = Purpose("encoder", "an encoder", ["format_version digest settings part bytes"], key=["part"])
PREDICTIONS = OutputPurpose("predictions", "a table of predictions", ["prediction probability"])
FORECASTS = OutputPurpose("forecasts", "a table of forecasts", ["series at step forecast lower upper"])
EMBEDDINGS = OutputPurpose("embeddings", "a table of embeddings", ["embedding"])
EXAMPLES = MarkedOutputPurpose("examples", "a table of examples", ["as_of outcome"])
FEATURES = FeaturesPurpose("features", "a table of features", [""])


def is_ours(session: Session, table: Relation, purpose: Purpose) -> bool:
    if marks := marks_of(session, table):
        return purpose.mark in marks
    return purpose.recognises(session, table)


def marks_of(session: Session, table: Relation) -> list[str]:
    return [row["conname"] for row in session.rows(_MARKS, table.oid)]


def marking_sql(table: Table, purpose: Purpose) -> str:
    """Return SQL that marks the table. It first removes any mark that the table inherited as a clone."""
    exists, is_partitioned = isinstance(table, Relation), isinstance(table, Relation) and table.relkind == "p"
    removal = f"DROP CONSTRAINT IF EXISTS {purpose.mark}, " if exists else ""
    scope = "" if is_partitioned else " NO INHERIT"
    return f"ALTER TABLE {table.sql} {removal}ADD CONSTRAINT {purpose.mark} CHECK (true){scope} NOT VALID"
