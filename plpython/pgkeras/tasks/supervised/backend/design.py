"""Making a network, an encoding and a recipe that suit the data, from the user's choices and the defaults."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgkeras.columns.backend import indicators, numbered
from pgkeras.columns.backend.choosing import choose_features, choose_target
from pgkeras.columns.backend.kinds import Candidate, TargetSurvey, target_kind_of
from pgkeras.columns.backend.regression import is_for_classes
from pgkeras.columns.backend.spellings import EXACT
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, Bounds, Target
from pgkeras.columns.weight.spec import Weight
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.engine.driver.parallelism import shard_count
from pgkeras.engine.driver.rounds import batch_size_for, with_matched_rate
from pgkeras.engine.survey.source import Source
from pgkeras.networks import ensemble, families
from pgkeras.networks.ensemble import Ensemble
from pgkeras.spec.calls import Call, parse_call, plain_name
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import architecture, topology, wiring
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.network.raw_inputs import raw_uses
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.backend import connecting, defaults, image_defaults, sequences
from pgkeras.tasks.supervised.backend.class_weights import class_weights
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import Selection


@dataclass(frozen=True)
class Design:
    network: Architecture
    encoding: Encoding
    recipe: Recipe
    rows: int
    may_be_skewed: bool = False
    """If True, the output layer and the loss depend on the target's measured spread, so compiling must wait."""
    extent: Bounds | None = None
    """These are the least and the greatest of a regression's values."""
    may_be_augmented: bool = False
    """If True, the measured images decide how training changes them, so compiling must wait too."""
    shrinkage: float | None = None
    """For a small default classifier this is defaults.shrinkage, which rises if packing finds groups."""

    @property
    def awaits_measuring(self) -> bool:
        return self.may_be_skewed or self.may_be_augmented


def new_design(
    session: Session, options: Options, source: Source, selection: Selection, surveyed: TargetSurvey
) -> Design:
    """Design a new model. Its encoding has no means or scales until the training rows are measured."""
    document = None if options.architecture is None else architecture.parse(options.architecture)
    # Another default model's architecture stands for its members and units, since its inputs fit that fit alone.
    stated = families.read(document) if isinstance(document, dict) else None
    copied = ensemble.settings_of(stated) if stated else None
    for_ensemble = document is None or copied is not None
    has_stated_inputs = states_inputs(options)
    columns, asked_for = _columns_for(stated if has_stated_inputs else None, options, selection)
    is_supervised = surveyed.target.TASK in (CLASSIFICATION, REGRESSION)
    ragged_share = sequences.least_ragged_share(None if for_ensemble else document) if is_supervised else None
    candidates = [
        Candidate(
            column,
            source,
            surveyed.rows,
            named=(options.features is not None and column.name not in selection.pieces) or column.name in asked_for,
            choice=selection.choices.get(column.name),
            for_ensemble=for_ensemble,
            peers=len(columns),
            has_stated_inputs=has_stated_inputs,
            shows_any_null=selection.shows_any_null and not has_stated_inputs,
            least_ragged_share=0 if selection.choices.get(column.name) == "sequence" else ragged_share,
            encoder=selection.encoders.get(column.name),
            is_piece=column.name in selection.pieces,
            has_target=is_supervised,
            stated_shape=None if for_ensemble else _shape_for(column, columns, stated or document, selection),
        )
        for column in columns
    ]
    features, readings = choose_features(session, source, candidates, selection.left_out)
    lone_array = len(features) == 1 and features[0].IS_ARRAY and not (for_ensemble and features[0].HAS_PIXELS)
    encoding = Encoding(
        features,
        [surveyed.target],
        joined=not lone_array,
        readings=readings,
        stored_predictions=[*selection.stored_predictions],
    )
    encoding.extras = [Weight(selection.weights.name)] if selection.weights else []

    if for_ensemble and any(feature.IS_RAGGED for feature in features):
        return _sequence_design(session, options, source, selection, surveyed, encoding)
    if copied or (for_ensemble and not lone_array):
        sizes = copied or defaults.ensemble(sum(group.dense_width for group in encoding.inputs), surveyed)
        shards = shard_count(session, options.shards, surveyed.rows)
        design = _ensemble_design(options, replace(encoding, joined=True), surveyed, sizes, shards)
    else:
        network, encoding = _network(options, document, encoding, surveyed, selection)
        surveyed = replace(surveyed, target=encoding.targets[0])
        is_label_set = surveyed.target.texts and surveyed.target.IS_ARRAY and not surveyed.target.follows
        if is_label_set and topology.outputs(network)[0].activation == "softmax":
            indicators.require_one_hot(session, source)
        encoding = _with_raw_inputs(session, network, encoding, selection.choices)
        optimizer = defaults.plain_optimizer(encoding.width, surveyed, is_users_network=document is not None)
        design = Design(network, encoding, Recipe(optimizer, _default_loss(surveyed, network)), surveyed.rows)
    sequences.require_unordered_labels(session, source, selection.columns, design.network, design.encoding)
    if for_ensemble:  # A network that the caller gave starts as it would in Keras.
        shares = [(min(rows, surveyed.rows) + 1) / (surveyed.rows + 2) for rows in surveyed.class_rows]
        design = replace(design, recipe=_at_base_rates(design.recipe, surveyed.target, shares, design.network))
    return with_options(session, options, design, surveyed)


def states_inputs(options: Options) -> bool:
    """Return whether the caller's network says how wide its inputs are."""
    document = None if options.architecture is None else architecture.parse(options.architecture)
    stated = families.read(document) if isinstance(document, dict) else None
    return isinstance(document, dict) and not (stated and ensemble.settings_of(stated))


def with_options(session: Session, options: Options, base: Design, surveyed: TargetSurvey) -> Design:
    """Apply the user's arguments to `base`, whose recipe holds the defaults or a warm start's earlier choices."""
    target, output = surveyed.target, topology.outputs(base.network)[0]
    kind = target_kind_of(target)
    batch_size = options.batch_size or base.recipe.batch_size
    recipe = replace(base.recipe, batch_size=batch_size, buffer_repeats=1, buffer_steps=None)
    if options.optimizer is not None:
        recipe.optimizer = parse_call(options.optimizer, "optimizer")
        recipe.schedule_is_automatic = False
    if options.loss is not None:
        recipe.loss = kind.checked_loss(target, output, parse_call(options.loss, "loss"))
        recipe.loss_is_automatic = False
    if options.metrics is not None:
        calls = [parse_call(text, "metric") for text in options.metrics]
        distinct = {str(call): call for call in calls}
        recipe.metrics = [call for name, call in distinct.items() if name.lower() not in target.DEFAULT_METRICS]
    # A model from 0.2.0 or from MADlib's functions has its class weights in its recipe.
    leanings = recipe.class_weights if options.class_weight is None else class_weights(options.class_weight, surveyed)
    if leanings and target.IS_CLASS:
        target, recipe.class_weights = target.with_class_weights(leanings), None
    if surveyed.extent:
        kind.check_reach(session, target, surveyed.extent, output, recipe.loss)
    encoding = replace(base.encoding, targets=[kind.linked_to(target, output, recipe.loss)])
    return replace(base, encoding=encoding, recipe=recipe, extent=surveyed.extent)


def with_scales(design: Design, measured: Encoding) -> Design:
    """Return the design with the measured scales, and with a Poisson loss if the target proves skewed."""
    (target,) = measured.targets
    network, recipe = design.network, design.recipe
    if design.may_be_augmented and (sizes := ensemble.settings_of(network)):
        network = sizes.for_encoding(measured).architecture(design.rows)
    if design.may_be_skewed and defaults.is_skewed(target) and (sizes := ensemble.settings_of(network)):
        network = replace(sizes, activation="softplus").architecture(design.rows)
        recipe = replace(recipe, loss=Call("poisson_deviance"), loss_is_automatic=True)
        recipe = _at_base_rates(recipe, target, (), network)
    target = target_kind_of(target).in_reach(target, topology.outputs(network)[0], recipe.loss)
    return Design(network, replace(measured, targets=[target]), recipe, design.rows, shrinkage=design.shrinkage)


def shrunk(design: Design, independent_rows: int) -> Design:
    """Return the design with the shrinkage that so many independent rows need."""
    strength, recipe = defaults.shrinkage(independent_rows), design.recipe
    if strength:
        recipe = replace(recipe, optimizer=defaults.with_strong_decay(recipe.optimizer, strength))
    return replace(design, recipe=recipe, shrinkage=strength)


def survey_target(session: Session, options: Options, source: Source, selection: Selection) -> TargetSurvey:
    word = selection.choices.get(source.target.name)
    features = [column for column in selection.worth_copying(source.relation) if column.readable]
    source = replace(source, features=features, has_exact_target=word == EXACT)
    choice = None if word == EXACT else word
    task, loss = options.task_for(source.target), _given_loss(options)
    document = None if options.architecture is None else architecture.parse(options.architecture)
    if choice is None and (steps := sequences.labelled_steps(session, source, document, task, loss)):
        return choose_target(session, replace(source, labelled_steps=steps), CLASSIFICATION, None)
    if loss and "categorical" in plain_name(loss.name) and task != REGRESSION:
        indicators.require_one_hot(session, source)
    if task is None and choice is None:
        task = indicators.implied_task(session, source, loss)
    may_be_count = task is None and choice is None and source.target.type_class == "number"
    if may_be_count and _asks_for_classes(options, loss):
        rows = int(session.value(f"SELECT count(*) {source.labelled}"))
        task = CLASSIFICATION if numbered.few_repeated_values(session, source, rows) else None
    return choose_target(session, source, task, choice)


def _asks_for_classes(options: Options, loss: Call | None) -> bool:
    """Return whether some argument makes sense only for classes."""
    document = None if options.architecture is None else architecture.parse(options.architecture)
    has_units_for_classes = (
        isinstance(document, dict) and (topology.outputs(architecture.normalise(document))[0].units or 1) > 1
    )
    names_accuracy = any("acc" in metric.lower() for metric in options.metrics or [])
    return (
        bool(loss and is_for_classes(loss))
        or options.class_weight is not None
        or has_units_for_classes
        or names_accuracy
    )


def _at_base_rates(recipe: Recipe, target: Target, shares: Sequence[float], network: Architecture) -> Recipe:
    bias = target_kind_of(target).output_bias(target, shares, topology.outputs(network)[0])
    return replace(recipe, output_bias=bias)


def _columns_for(network: Architecture | None, options: Options, selection: Selection) -> tuple[list[Column], set[str]]:
    """Return the columns that may become features.

    Also return the names of those that `encoding` or the network's inputs ask for.
    """
    inputs = wiring.input_names(network) if network else []
    named = wiring.matches(inputs, [column.name for column in selection.columns]) if len(inputs) > 1 else {}
    asked_for = {*named, *selection.choices}
    names_all_inputs = options.features is None and len(named) == len(inputs) > 1
    return [column for column in selection.columns if column.name in asked_for or not names_all_inputs], asked_for


def _shape_for(column: Column, columns: Sequence[Column], document: Any, selection: Selection) -> topology.Shape | None:
    """Return the shape of the input that is named for the column, or else of one that no array could be meant for."""
    name = next((each for each, given in selection.inputs.items() if column.name in given), column.name)
    is_list = isinstance(document, list)
    shapes: list[topology.Shape | None] = [None] if is_list else topology.input_shapes(document)
    if shapes == [None]:
        layers = document if is_list else architecture.inner_layers(document)
        shapes = [(None, None, None) if topology.reads_steps(layers) else None]
    elif named := wiring.matches(wiring.input_names(document), [name]):
        return shapes[named[name]]
    if any(each.type_class == "array" for each in columns):
        return None
    return next((shape for shape in shapes if shape and len(shape) > 1), None)


def _ensemble_design(
    options: Options, encoding: Encoding, surveyed: TargetSurvey, sizes: Ensemble, shards: int
) -> Design:
    outputs, activation = _output_layer(options, surveyed)
    sizes = replace(sizes.for_encoding(encoding), outputs=outputs, activation=activation)
    network = sizes.architecture(surveyed.rows)
    recipe = Recipe(Call("adam"), _default_loss(surveyed, network))
    if options.optimizer is None and not sizes.is_dense:
        recipe.batch_size = options.batch_size or image_defaults.BATCH_SIZE
        recipe.optimizer, recipe.schedule_is_automatic = image_defaults.optimizer(surveyed.rows), True
    elif options.optimizer is None:  # The default's large batches suit only the default learning rate.
        usual = defaults.ensemble_batch_size(surveyed.rows)
        recipe.batch_size = options.batch_size or batch_size_for(usual, surveyed.rows, shards)
        steps = math.ceil(
            surveyed.rows / recipe.batch_size
        )  # These are all shards' steps; the workers adjust for that.
        recipe.optimizer = defaults.ensemble_optimizer(surveyed.rows, steps)
        recipe = with_matched_rate(recipe, options.batch_size or usual, surveyed.rows, shards)
    extent = surveyed.extent
    may_be_skewed = options.loss is None and extent is not None and 0 <= extent.low < extent.high / 3
    design = Design(network, encoding, recipe, surveyed.rows, may_be_skewed, may_be_augmented=not sizes.is_dense)
    is_small_classifier = surveyed.target.IS_CLASS and surveyed.rows < defaults.MOST_ROWS_TO_SHRINK
    # A text is exempt, since a rare term's weight gets too few gradients to withstand a strong decay.
    if is_small_classifier and options.optimizer is None and not sizes.text_width:
        return shrunk(design, surveyed.rows)
    return design


def _output_layer(options: Options, surveyed: TargetSurvey) -> tuple[int, str]:
    return target_kind_of(surveyed.target).output_layer(surveyed.target, _given_loss(options))


def _given_loss(options: Options) -> Call | None:
    return None if options.loss is None else parse_call(options.loss, "loss")


def _default_loss(surveyed: TargetSurvey, network: Architecture) -> Call:
    return target_kind_of(surveyed.target).default_loss(surveyed.target, topology.outputs(network)[0])


def _network(
    options: Options, document: Any, encoding: Encoding, surveyed: TargetSurvey, selection: Selection
) -> tuple[Architecture, Encoding]:
    """Return the architecture, and the encoding in the form that its inputs take."""
    if isinstance(document, dict):
        return connecting.from_model(document, encoding, selection.inputs)
    hidden = defaults.hidden_layers(encoding.width, surveyed) if document is None else document
    return connecting.from_layers(hidden, encoding, selection.inputs, *_output_layer(options, surveyed))


def _sequence_design(
    session: Session, options: Options, source: Source, selection: Selection, surveyed: TargetSurvey, found: Encoding
) -> Design:
    """Design for a table with a sequence, which the default ensemble cannot take. Its sets stay sets."""
    sets = {each.name: "tags" for each in found.features if each.shown_type == "tags"}
    options = replace(options, architecture=json.dumps(sequences.DEFAULT_LAYERS))
    with session.settings(client_min_messages="warning"):  # The columns have had their notices.
        return new_design(session, options, source, replace(selection, choices={**sets, **selection.choices}), surveyed)


def _with_raw_inputs(
    session: Session, network: Architecture, encoding: Encoding, choices: Mapping[str, str]
) -> Encoding:
    """Leave the columns unscaled that the network reads as ids, as a mask or in a stated range."""
    readers: dict[str, str] = {}
    for use in raw_uses(network, encoding.input_shapes):
        for feature, _ in encoding.features_at(use.strand.input, use.strand.positions):
            readers.setdefault(feature.name, use.reader)
    features = []
    columns_by_reader: dict[str, list[str]] = {}
    for feature in encoding.features:
        unscaled = feature.unscaled() if feature.name in readers and feature.name not in choices else None
        features.append(unscaled or feature)
        if unscaled:
            nulls = f" ({unscaled.null_handling})" if unscaled.null_handling else ""
            columns_by_reader.setdefault(readers[feature.name], []).append(f'"{feature.name}"{nulls}')
    for reader, columns in columns_by_reader.items():
        session.notice(f"left {', '.join(columns)} unscaled, since {reader} takes values as they are stored")
    return replace(encoding, features=features)
