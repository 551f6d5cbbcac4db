"""An anomaly fit has no target. The engine gets a constant column, and the worker makes the real targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pgkeras.columns.spec import TypeName
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.scratch import scratch_view
from pgkeras.db.session import Session
from pgkeras.engine.profile import source
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Profiled


def target_for(session: Session, relation: Relation) -> Column:
    name, taken = "anomaly score", catalog.column_names(session, relation)
    while name in taken:
        name += "'"
    return Column(name, "float8", TypeName(name="float8"), "float8", "number", False, False, readable=True)


@contextmanager
def steady_source(
    session: Session, relation: Relation, target: Column, columns: Sequence[Column]
) -> Iterator[source.Source]:
    select_list = ", ".join(
        [f"0::double precision AS {target.sql}", *(column.sql for column in columns if column.readable)]
    )
    with scratch_view(session, f"SELECT {select_list} FROM {relation.sql}") as view:  # noqa: SIM117
        with source.steady_source(session, view, target, columns) as steady:
            yield replace(steady, relation=relation)


def with_score_scale(encoding: Encoding, found: Profiled) -> Encoding:
    (target,) = encoding.targets
    assert found.output_landmarks
    return replace(encoding, targets=[target.scaled_to(*found.output_landmarks)])
