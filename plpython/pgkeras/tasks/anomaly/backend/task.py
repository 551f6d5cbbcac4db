"""An anomaly fit is a regression on a constant column, whose real targets the worker makes up."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from pgkeras.columns.backend.kinds import TargetSurvey
from pgkeras.columns.spec import TypeName
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.scratch import scratch_view
from pgkeras.engine.survey.source import Source, steady_source
from pgkeras.engine.survey.targets import count_rows, plural
from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Profiled
from pgkeras.tasks.anomaly.backend.target import KIND
from pgkeras.tasks.anomaly.spec import Anomaly
from pgkeras.tasks.supervised.backend.defaults import Stop
from pgkeras.tasks.supervised.backend.selection import Selection, select_columns
from pgkeras.tasks.supervised.backend.task import SupervisedTask
from pgkeras.tasks.supervised.backend.trainer import SupervisedTrainer

_NEED_A_TARGET = ("target", "loss", "metrics", "class_weight", "weights", "validation_table", "trials", "search")


class AnomalyTrainer(SupervisedTrainer):
    STOP = Stop(40, 4, 2e-2, validates=False)  # Synthetic targets have no noise to overfit.

    def select_columns(self) -> Selection:
        for argument in _NEED_A_TARGET:
            if getattr(self.options, argument) is not None:
                message = f"anomalies are found without a target, so {argument} must be NULL"
                hint = "To keep a column such as a label out of it, put that in exclude."
                raise PgKerasError(INVALID_PARAMETER, message, hint=hint if argument == "target" else None)
        if self.options.group_by:
            message, hint = (
                "an anomaly fit cannot have group_by",
                "Keep the key as a feature, or fit each group's rows.",
            )
            raise PgKerasError(FEATURE_NOT_SUPPORTED, message, hint=hint)
        name, taken = "anomaly score", catalog.column_names(self.session, self.relation)
        while name in taken:
            name += "'"
        score = Column(name, "float8", TypeName(name="float8"), "float8", "number", False, False, readable=True)
        return replace(select_columns(self.session, self.options, self.relation, score), shows_any_null=True)

    def steady_source(self, columns: Sequence[Column], until_packed: ExitStack) -> Source:
        score = self.selection.target
        listed = ", ".join([f"0::double precision AS {score.sql}", *(each.sql for each in columns if each.readable)])
        view = until_packed.enter_context(scratch_view(self.session, f"SELECT {listed} FROM {self.relation.sql}"))
        source = until_packed.enter_context(steady_source(self.session, view, score, columns))
        return replace(source, relation=self.relation)

    def survey_target(self, source: Source) -> TargetSurvey:
        rows = count_rows(self.session, source.relation, source.steady, source.target)
        surveyed = KIND.survey_again(self.session, source, Anomaly(source.target.name), rows)
        self.session.notice(f"anomaly detection, with {plural(rows, 'row')}")
        return surveyed

    def final_encoding(self, encoding: Encoding, found: Profiled) -> Encoding:
        (target,) = encoding.targets
        assert isinstance(target, Anomaly) and found.output_landmarks
        return replace(encoding, targets=[target.scaled_to(*found.output_landmarks)])


class AnomalyTask(SupervisedTask):
    TRAINER = AnomalyTrainer


TASK = AnomalyTask()
