"""Finding the columns in which earlier models' predictions of the target are stored.

A new row has no such value until it is scored, so a model that relied on one would fail on every new row.
"""

from __future__ import annotations

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pgkeras.columns.spec import Target, TypeName
from pgkeras.db import catalog, discovery, hashing, models, triggers
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.lineage import Origin
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, split_name
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.serving.scoring import scorer_on
from pgkeras.engine.survey import likeness, scans
from pgkeras.engine.survey.likeness import Value
from pgkeras.engine.survey.source import Source
from pgkeras.errors import PgKerasError
from pgkeras.sources import holding
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding

_PROBED_ROWS = 200
_SAMPLE_ROWS = 3000
_MOST_SAMPLED_VALUES = 300_000
_MOST_MODELS_LISTED = 200
_MOST_MODELS_RUN = 8
_MOST_CLASSES = 20
"""Only this many classes' probabilities are compared with each column."""
_LONGEST_VALUE = 2000
_KEY = "pgkeras sampled row"


@dataclass(frozen=True)
class Finder:
    cluster: Cluster
    source: Source
    origins: Mapping[str, set[Origin]]
    model_name: str
    """This is the name under which the new model will be stored."""

    def find(self, columns: Sequence[Column]) -> dict[str, str]:
        """Map those of the columns that hold predictions to the reason for saying so."""
        session = self.cluster.session
        tables = {origin.table for each in self.origins.values() for origin in each}
        late = triggers.written_after_predicting(session, tables)
        found = {
            column.name: "written by a trigger after it calls a model"
            for column in columns
            if late & self.origins.get(column.name, set())
        }
        runs = 0
        for table, used, remembered in self._earlier_models():
            unused = [column for column in columns if column.name not in used and column.name not in found]
            names = [column.name for column in unused if column.name in remembered]
            suspects = [column for column in unused if column.name not in remembered]
            if runs < _MOST_MODELS_RUN and (suspects := self._plausible(suspects)):
                runs += 1
                names += self._predicted_by(table, suspects)
            found.update(dict.fromkeys(names, f"a stored prediction of {table}"))
        return found

    def _earlier_models(self) -> Iterator[tuple[Relation, set[str], set[str]]]:
        """Yield the models of this target that can read the source, each with its features and its stored predictions.

        The one that is to be replaced comes first, and then the newest. The others may be of unrelated tables whose
        columns have the same names, so only the first is believed about stored predictions.
        """
        session, target = self.cluster.session, self.source.target.name
        schema, name = split_name(self.model_name) or (None, "")
        spellings = {target, *(origin.column for origin in self.origins.get(target, ()))}
        present = {*catalog.column_names(session, self.source.steady)}
        tables = discovery.neighbouring_models(session, [*session.schemas, schema or "", self.source.relation.schema])
        for table in sorted(tables, key=lambda each: (each.name != name, -each.oid))[:_MOST_MODELS_LISTED]:
            try:
                document = json.loads(discovery.encoding_text(session, table) or "null")
                if document["targets"][0]["name"] not in spellings:
                    continue
                encoding = serialiser.load(Encoding, document)
            except (PgKerasError, ValueError, LookupError, TypeError, RecursionError) as error:
                if isinstance(error, PgKerasError) and not error.blames_input:
                    raise
                continue  # Another model's damage is no concern of this fit.
            used = {*encoding.columns_of(encoding.features)}
            if used <= present:
                yield table, used, {*encoding.stored_predictions} if table.name == name else set()

    def _plausible(self, columns: Sequence[Column]) -> list[Column]:
        """Rule out row numbers, names and constants, mostly from a few rows, so that most fits score nothing."""
        columns = [column for column in columns if not column.is_array and column.type_class != "time"]
        if not columns:
            return []
        query = f"SELECT {_texts_sql(columns)} AS texts {self.source.labelled} LIMIT {_PROBED_ROWS}"
        rows = [json.loads(row["texts"]) for row in self.cluster.session.rows(query)]
        probed = {column: texts for column, texts in zip(columns, zip(*rows)) if not likeness.are_identifiers(texts)}
        alike = {column.name: _text_sql(column) for column, texts in probed.items() if len({*texts} - {None}) < 2}
        wanted = {name: {"varies": f"min({text}) < max({text})"} for name, text in alike.items()}
        facts = scans.aggregate(self.cluster.session, self.source, wanted)
        return [column for column in probed if column.name not in alike or facts[column.name]["varies"]]

    def _predicted_by(self, table: Relation, suspects: Sequence[Column]) -> list[str]:
        try:
            model = models.read_model(self.cluster.session, table)
            with self.cluster.session.subtransaction(survives_bad_input=True):
                rows = self._sample(model, suspects)
        except PgKerasError as error:
            if not error.blames_input:
                raise
            return []  # That model cannot read these rows, so it did not score them.
        target = model.encoding.targets[0]
        return [
            column.name
            for place, column in enumerate(suspects, 1)
            if _holds_predictions(
                target, [(texts[place], texts[0], outputs) for texts, outputs in rows if texts[place]]
            )
        ]

    def _sample(self, model: StoredModel, suspects: Sequence[Column]) -> list[tuple[list[Any], list[float]]]:
        """Score a sample that favours rows with stored values. Each has the target and the suspects as texts."""
        session, source, width = self.cluster.session, self.source, model.encoding.targets[0].width
        texts = _texts_sql([source.target, *suspects])
        nulls = " + ".join(f"({each.sql} IS NULL)::int" for each in suspects)
        digest = hashing.hash_sql(session, record_sql(session, model.encoding, source.steady, with_targets=False))
        rows = min(_SAMPLE_ROWS, _MOST_SAMPLED_VALUES // (len(suspects) + width))
        used = [each for each in catalog.columns(session, source.steady) if each.readable]
        query = f"""SELECT {", ".join(each.sql for each in used)}, {digest} || {texts} AS "{_KEY}"
                    {source.labelled} ORDER BY {nulls}, {digest} LIMIT {rows}"""
        key = Column(_KEY, "text", TypeName(), "text", "text", False, False, readable=True)
        # A table spreads the sample over the sites again, since its LIMIT has gathered it on a cluster's coordinator.
        held = holding.in_table(session, Subquery.of(query, [*used, key], str(source.relation)))
        with held as sample, scorer_on(self.cluster, model) as applied:
            scored = sorted(applied.probabilities_by_id(sample, key.sql))
        random.Random(0).shuffle(scored)
        return [(json.loads(key[key.index("[") :]), outputs) for key, outputs in scored]


def _texts_sql(columns: Sequence[Column]) -> str:
    return f"array_to_json(ARRAY[{', '.join(map(_text_sql, columns))}])::text"


def _text_sql(column: Column) -> str:
    return f'left({column.sql}::text, {_LONGEST_VALUE}) COLLATE "C"'


def _holds_predictions(target: Target, rows: Sequence[tuple[str, str, list[float]]]) -> bool:
    """Return whether a column holds predictions. Each row has its text, the target's text and the model's numbers."""
    if not rows:
        return False
    labels = [str(label) for label in target.texts]
    values = [likeness.value_of(text, labels[-1] if labels else None) for text, _, _ in rows]
    truths = [likeness.value_of(truth, None) for _, truth, _ in rows]
    each_output = [[outputs[place] for _, _, outputs in rows] for place in range(target.width)[-_MOST_CLASSES:]]
    if not target.IS_CLASS:
        is_like = not target.IS_ARRAY and likeness.is_like(values, each_output[0], truths)
        return is_like or any(likeness.is_function_of(values, outputs) for outputs in each_output)
    classes = [likeness.value_of(label, None) for label in labels]
    chosen = [max(range(len(labels)), key=outputs.__getitem__) for _, _, outputs in rows]
    confidences = [outputs[place] for place, (_, _, outputs) in zip(chosen, rows)]
    answers = [classes[place] for place in chosen]
    hits: list[Value] = [float(answer == truth) for answer, truth in zip(answers, truths)]
    comparisons = [(confidences, hits)]
    for label, outputs in zip(classes[-_MOST_CLASSES:], each_output):
        comparisons.append((outputs, [float(truth == label) for truth in truths]))
    return likeness.is_like(*([*map(str, each)] for each in (values, answers, truths))) or any(
        likeness.is_function_of(values, outputs) or likeness.is_like(values, outputs, outcomes)
        for outputs, outcomes in comparisons
    )
