"""madlib_keras_evaluate, madlib_keras_predict and madlib_keras_predict_byom."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgkeras import errors
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.spec import Target
from pgkeras.columns.vector.spec import Vector
from pgkeras.db import catalog, models, names, store, tables
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect
from pgkeras.db.models import Model, StoredModel, Training
from pgkeras.db.names import Relation, Table, literal
from pgkeras.db.session import Session
from pgkeras.engine.packing.pack import VALIDATION
from pgkeras.engine.serving.scoring import predictor, scorer
from pgkeras.engine.survey.shapes import fit_inputs
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import architectures, columns, outputs
from pgkeras.madlib.outputs import OutputRow
from pgkeras.madlib.packed import read_packed
from pgkeras.madlib.training import require_packable
from pgkeras.madlib.trials import metric_value
from pgkeras.networks import families
from pgkeras.spec.calls import Call
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import TopClasses
from pgkeras.spec.network import architecture, topology, wiring
from pgkeras.spec.params import invalid
from pgkeras.spec.recipe import Recipe

_PREDICTION_COLUMNS = {"class_name": "text", "class_value": "text", "prob": "float8", "rank": "integer"}


@dataclass
class Prediction:
    """The checked arguments that both predict functions take."""

    source: Relation
    key: Column
    inputs: list[Column]
    table: Table
    use_gpus: bool
    top: int | None = None
    threshold: float | None = None
    ranked: bool = True


@entry
def evaluate(
    session: Session,
    model_table: str | None,
    test_table: str | None,
    output_table: str | None,
    use_gpus: bool | None,
    mst_key: int | None,
) -> None:
    model = _model(session, model_table, mst_key)
    require_packable(model)
    packed = read_packed(session, test_table)
    packed.require_like(model.encoding, f"the model {model.table}")
    table = outputs.new_table(session, output_table)
    # A bucket goes to the site where a table distributed by it would lie.
    keys = dialect(session).site_keys(session)
    pieces = packed.pieces(VALIDATION, packed.sites)
    with scorer(session, model, bool(use_gpus)) as applied:
        scores = applied.evaluate_buffers(
            f"SELECT (ARRAY{keys})[shard + 1] AS bucket, buffer FROM ({pieces}) pieces", "blocks"
        )
    recipe = model.training.recipe
    row = OutputRow().add("float8", loss=scores.loss, metric=metric_value(recipe, scores) if recipe.metrics else None)
    row.add("text[]", metrics_type=[str(call) for call in recipe.metrics[:1]] or None)
    outputs.write(session, table, [row.add("text", loss_type=str(recipe.loss))])


@entry
def predict(session: Session, model_table: str | None, mst_key: int | None, **shared: Any) -> None:
    model = _model(session, model_table, mst_key)
    request = _prediction(session, **shared)
    features, given = model.encoding.features, [column.name for column in request.inputs]
    if not all(target.IS_CLASS or target.IS_RAW_OUTPUT for target in model.encoding.targets):
        message = f"{model.table} does not predict one class for each row"
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint="Use madlib_predict_table.")
    if len(given) != len(features):
        raise invalid("independent_varname", f"a column for each of: {', '.join(each.name for each in features)}")
    named = {position: name for name, position in wiring.matches([each.name for each in features], given).items()}
    # The other columns are matched with the remaining inputs by position.
    others = (name for name in given if name not in named.values())
    renamed = [replace(feature, name=named.get(place) or next(others)) for place, feature in enumerate(features)]
    model = replace(model, encoding=replace(model.encoding, features=renamed))
    _predict(session, model, request)


@entry
def predict_byom(
    session: Session,
    model_arch_table: str | None,
    model_id: int | None,
    class_values: list[Any] | None,
    normalizing_const: float | None,
    dependent_count: int | None = None,
    **shared: Any,
) -> None:
    library = architectures.architecture_table(session, model_arch_table)
    text, weights = architectures.read(session, library, model_id)
    if not weights:
        message = f"model id {model_id} in {library} has no weights"
        raise PgKerasError(errors.NULL_NOT_ALLOWED, message, hint="Pass model_weights to load_keras_model.")
    request = _prediction(session, **shared)
    constant = columns.normalizing_constant(normalizing_const)
    network = families.read(architecture.parse(text))
    widths = [output.units for output in topology.outputs(network)]
    if dependent_count not in (None, 1, len(widths)):  # 1 is the default, which says nothing.
        raise invalid("dependent_count", f"{len(widths)}, the number of the architecture's outputs")
    features = [columns.as_input(session, request.source, column, constant) for column in request.inputs]
    encoding = Encoding(features, _byom_targets(widths, class_values), joined=False)
    never_trained = Training(Recipe(Call("sgd"), Call("mse")))
    model = Model(json.dumps(fit_inputs(network, encoding)), encoding, never_trained)
    with store.scratch_model(session, model, weights) as stored:
        _predict(session, stored, request)


def _model(session: Session, name: str | None, mst_key: int | None) -> StoredModel:
    table = models.model_table(session, name)
    several = models.holds_several(session, table)
    if several != (mst_key is not None):
        raise invalid("mst_key", f"given, since {table} holds several models" if several else f"NULL for {table}")
    return models.read_model(session, table, mst_key)


def _prediction(
    session: Session,
    test_table: str | None,
    id_col: str | None,
    independent_varname: str | None,
    output_table: str | None,
    use_gpus: bool | None,
    pred_type: str | None = None,
    top: int | None = None,
    threshold: float | str | None = None,
) -> Prediction:
    """Check a prediction's arguments. Each SQL overload passes its pred_type under another of the last three names."""
    source = names.existing(session, test_table)
    key = catalog.pick(catalog.columns(session, source), id_col, source)
    if key.name in _PREDICTION_COLUMNS or key.type_sql.endswith("]"):
        raise invalid("id_col", "a column that is not an array, and not named like an output column")
    known_name = pred_type in (None, "prob", "response")
    if not known_name or (top is not None and top < 1) or not 0 <= float(threshold or 0) < 1:
        raise invalid("pred_type", "'prob', 'response', an integer of at least 1, or a fraction from 0 to below 1")
    inputs = columns.listed(session, source, independent_varname, "independent_varname")
    request = Prediction(source, key, inputs, outputs.new_table(session, output_table), bool(use_gpus), top)
    if pred_type == "response":
        return replace(request, top=1, ranked=False)
    return replace(request, threshold=None if threshold is None else float(threshold))


def _byom_targets(widths: Sequence[int | None], class_values: list[Any] | None) -> list[Target]:
    called = ["dependent_var"] if len(widths) == 1 else [f"dependent_var_{number}" for number in range(len(widths))]
    if not class_values:
        if None in widths:
            raise invalid("class_values", "given, since the architecture does not state the width of its output")
        return [Vector(name, width or 0) for name, width in zip(called, widths)]
    rows = class_values if isinstance(class_values[0], list) else [class_values]
    if len(rows) != len(widths) or any(isinstance(row[0], list) for row in rows):
        raise invalid("class_values", f"an array with a row of labels for each of the {len(widths)} outputs")
    # SQL arrays are rectangular, so a narrower output's row ends in NULLs.
    rows = [row[:width] if width and set(row[width:]) == {None} else row for row, width in zip(rows, widths)]
    return [Classes(name, row) for name, row in zip(called, rows)]


def _predict(session: Session, model: StoredModel, request: Prediction) -> None:
    """Write the predictions.

    The worker gives each output's classes in order of rank, each as a number and a probability.
    """
    output_columns = {request.key.name: request.key.type_sql, **_PREDICTION_COLUMNS}
    if not request.ranked:
        del output_columns["rank"]
    tables.create(session, request.table, output_columns, dialect(session).distribution())

    targets = model.encoding.targets
    top = request.top or max(target.width for target in targets)
    # A slot is one class of one row's answer. These lists say, for each, whose it is and where it ranks.
    slot_outputs: list[int] = []
    slot_ranks: list[int] = []
    for number, target in enumerate(targets):
        classes = min(top, target.width)
        slot_outputs += [number] * classes
        slot_ranks += range(1, classes + 1)
    slots = len(slot_ranks)

    output = f"(ARRAY{slot_outputs})[slot]"
    class_name = f"({_texts([target.name for target in targets])})[{output} + 1]"
    cases = " ".join(f"WHEN {number} THEN {_label_sql(target)}" for number, target in enumerate(targets))
    values = ["id", class_name, f"CASE {output} {cases} END", "prob", f"(ARRAY{slot_ranks})[slot]"]
    kept = "true" if request.threshold is None else f"prob > {request.threshold!r}"

    def statement(predictions: str) -> str:
        return f"""INSERT INTO {request.table.sql} SELECT {", ".join(values[: len(output_columns)])} FROM (
                SELECT id, slot, numbers[start + 2 * slot - 1]::int AS class, numbers[start + 2 * slot] AS prob FROM (
                    SELECT *, generate_series(1, {slots}) AS slot FROM (
                        SELECT unnest(ids) AS id, (generate_subscripts(ids, 1) - 1) * {2 * slots} AS start, numbers
                        FROM {predictions}
                    ) each_row
                ) each_slot OFFSET 0
            ) cells WHERE {kept}"""

    with predictor(session, model, request.use_gpus) as applied:
        applied.predict(request.source, request.key.sql, TopClasses(top), statement)


def _label_sql(target: Target) -> str:
    return f"({_texts(target.texts)})[class + 1]" if target.IS_CLASS else "class::text"


def _texts(values: Sequence[str | None]) -> str:
    return f"ARRAY[{', '.join('NULL' if value is None else literal(value) for value in values)}]::text[]"
