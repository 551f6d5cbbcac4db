"""Fitting, evaluating and describing a model that predicts from one row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pgkeras import requests
from pgkeras.columns.spec import Part
from pgkeras.db import history
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.serving.scoring import scorer
from pgkeras.engine.serving.unseen import note_unseen_categories
from pgkeras.engine.survey.targets import note_unknown_labels
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.messages.tools import DescribeLayers
from pgkeras.spec.network import topology
from pgkeras.tasks.backend import Task
from pgkeras.tasks.supervised.backend.groups.trainer import trainer_for
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.trainer import SupervisedTrainer


class SupervisedTask(Task):
    TRAINER: Callable[[Session, Options, Relation], SupervisedTrainer] = staticmethod(trainer_for)

    def trainer(self, session: Session, arguments: Mapping[str, Any]) -> SupervisedTrainer:
        options = requests.apply(Options, **arguments)
        return self.TRAINER(session, options, open_source(session, options.source))

    def arguments_to_repeat(self, session: Session, model: StoredModel, function: str) -> Row:
        given, encoding = history.given_arguments(session, model.table, vars(Options()), function), model.encoding
        features = encoding.columns_of(encoding.network_features)
        if encoding.related:
            given["related_of"] = model.table.sql
        else:  # The model uses no summary.
            given.pop("related", None)
        return {**given, "features": features, "exclude": None, "earlier_task": encoding.targets[0].TASK}

    def evaluate(self, session: Session, model: StoredModel, source: str | None) -> dict[str, float]:
        scores = scores_on(session, model, source)
        return {"loss": scores.loss, **scores.outputs[0]}

    def describe(self, session: Session, model: StoredModel) -> list[Row]:
        with cluster_job(session) as cluster:
            cluster.hold_here(import_keras=not topology.is_dense(model.architecture))
            layers = cluster.ask_here(DescribeLayers(model.architecture)).rows
        return [
            *(_column("group", key, model.encoding) for key in model.encoding.group_keys),
            *(_column("feature", feature, model.encoding) for feature in model.encoding.network_features),
            *({"part": "layer", **layer} for layer in layers),
            *(_column("target", target, model.encoding) for target in model.encoding.targets),
            *(_column(extra.KIND, extra, model.encoding) for extra in model.encoding.extras),
        ]


def scores_on(session: Session, model: StoredModel, source: str | None) -> Scores:
    relation = open_source(session, source, model.encoding.related)
    check_readable(session, model.encoding.readings, relation)
    with scorer(session, model) as applied:
        scores = applied.evaluate(relation)
    note_unseen_categories(session, model.encoding, model.encoding.parts, relation)
    note_unknown_labels(session, scores.unknown_rows, "row")
    return scores


def _column(role: str, part: Part, encoding: Encoding) -> Row:
    reading = encoding.reading_of(part)
    return {
        "part": role,
        "name": part.name,
        "type": part.shown_type,
        "shape": shape_text(part.row_shape),
        "details": "; ".join(filter(None, [reading.details if reading else None, part.details])) or None,
    }


TASK = SupervisedTask()
