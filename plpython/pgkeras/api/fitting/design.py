"""Making a network and a recipe that suit the data, from the user's choices and the defaults."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors
from pgkeras.api.fitting import defaults
from pgkeras.api.fitting.options import Options
from pgkeras.engine.columns.base import TargetProfile
from pgkeras.engine.profile.shapes import fit_inputs
from pgkeras.errors import PgKerasError, did_you_mean
from pgkeras.spec.calls import Call, parse_call
from pgkeras.spec.encoding import Array, Classes, Encoding, Feature, Quantity, Target
from pgkeras.spec.network import architecture, topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

_ALWAYS_GIVEN = {Classes: {"accuracy", "acc"}, Quantity: {"mae", "rmse", "r2"}}
_BOUNDED_ACTIVATIONS = {"sigmoid", "hard_sigmoid", "tanh", "hard_tanh", "softsign", "relu6"}
_POSITIVE_ACTIVATIONS = {"relu", "softplus", "exponential", "squareplus", "elu", "selu", "gelu", "silu", "swish"}
_POSITIVE_LOSSES = {"poisson", "msle", "meansquaredlogarithmicerror"}
_RELATIVE_LOSSES = {"mape", "meanabsolutepercentageerror"}


def check_spelling(options: Options) -> None:
    """Whatever can be refused without reading the table."""
    for what, texts in (
        ("optimizer", [options.optimizer]),
        ("loss", [options.loss]),
        ("metric", options.metrics or []),
    ):
        for text in texts:
            if text is not None:
                parse_call(text, what)
    if options.architecture is not None:
        document = architecture.parse(options.architecture)
        if not isinstance(document, list):
            architecture.normalise(document)


def new_network(
    options: Options, features: list[Feature], profile: TargetProfile
) -> tuple[Architecture, Encoding, Call]:
    """The architecture, the encoding that feeds it, and its default loss."""
    target = profile.target
    document = None if options.architecture is None else architecture.parse(options.architecture)
    encoding = Encoding(features, [target], joined=len(features) > 1 or not isinstance(features[0], Array))
    if document is None or isinstance(document, list):
        hidden = defaults.hidden_layers(encoding.width, profile) if document is None else document
        network = topology.with_ends(hidden, encoding.input_shapes[0], *_output_layer(target, options.loss))
    else:
        network = architecture.normalise(document)
        network.pop("weight_order", None)  # It is stored as Keras 3 writes it, so its weights take Keras 3's order.
        if len(features) == len(topology.input_shapes(network)) > 1:
            encoding = replace(encoding, joined=False)
        network = fit_inputs(network, encoding)
    return network, encoding, adapt_to_output(target, topology.outputs(network)[0])


def recipe_for(options: Options, base: Recipe, profile: TargetProfile, network: Architecture) -> Recipe:
    """`base` holds the defaults, or a warm start's earlier choices."""
    recipe = replace(base, batch_size=options.batch_size or base.batch_size, buffer_repeats=1, buffer_steps=None)
    if options.optimizer is not None:
        recipe.optimizer = parse_call(options.optimizer, "optimizer")
    if options.loss is not None:
        recipe.loss = _checked_loss(parse_call(options.loss, "loss"), profile.target, topology.outputs(network)[0])
    _link_sigmoids(profile.target, topology.outputs(network)[0], recipe.loss)
    if options.metrics is not None:
        calls = {str(call): call for call in (parse_call(text, "metric") for text in options.metrics)}
        recipe.metrics = [
            call for name, call in calls.items() if name.lower() not in _ALWAYS_GIVEN[type(profile.target)]
        ]
    if options.class_weight is not None:
        recipe.class_weights = _class_weights(options.class_weight, profile)
    return recipe


def keep_target_in_reach(target: Target, network: Architecture, loss: Call) -> None:
    """A centred target is negative in half of the rows, which some activations cannot give, nor some losses judge."""
    if not isinstance(target, Quantity):
        return
    activation = topology.outputs(network)[0].activation
    if activation in _BOUNDED_ACTIVATIONS:
        target.mean, target.scale = 0.0, 1.0
    elif activation in _POSITIVE_ACTIVATIONS or _plain_name(loss) in _POSITIVE_LOSSES | _RELATIVE_LOSSES:
        target.mean, target.scale = 0.0, math.hypot(target.mean, target.scale)


def _output_layer(target: Target, loss: str | None) -> tuple[int, str]:
    call = Call("") if loss is None else parse_call(loss, "loss")
    if not isinstance(target, Classes):
        return 1, "softplus" if _plain_name(call) in _POSITIVE_LOSSES else "linear"
    binary = target.width == 2 and "categorical" not in _plain_name(call)
    activation = "linear" if call.arguments.get("from_logits") else "sigmoid" if binary else "softmax"
    return 1 if binary else target.width, activation


def _plain_name(loss: Call) -> str:
    """The same for a Keras function and for its class."""
    return loss.name.lower().replace("_", "")


def adapt_to_output(target: Target, output: topology.Output) -> Call:
    """Note whether the network gives logits, and return the loss that suits it."""
    if not isinstance(target, Classes):
        return Call("mse")
    binary = output.units == 1
    if binary and output.activation == "softmax":
        message = "the output layer has one unit with softmax, which always gives 1"
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Use sigmoid, or a unit for each class.")
    loss = "binary_crossentropy" if binary else "categorical_crossentropy"
    if output.activation in ("softmax", "sigmoid"):
        _link_sigmoids(target, output, Call("binary_crossentropy"))  # Until a fit says otherwise.
        return Call(loss)
    target.link = "sigmoid" if binary else "softmax"
    return Call(loss, {"from_logits": True})


def _link_sigmoids(target: Target, output: topology.Output, loss: Call) -> None:
    """A sigmoid for each class does not sum to 1. Keras's categorical cross-entropy trains them as a softmax."""
    if isinstance(target, Classes) and output.activation == "sigmoid" and output.units != 1:
        target.link = "odds" if _plain_name(loss).endswith("categoricalcrossentropy") else "shares"


def _checked_loss(loss: Call, target: Target, output: topology.Output) -> Call:
    name = _plain_name(loss)
    if "crossentropy" not in name and name != "bce":
        return loss
    if isinstance(target, Classes) and "categorical" in name and output.units == 1:
        message = f'the loss "{loss.name}" needs an output unit for each class, and the output layer has one'
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Use binary_crossentropy.")
    if isinstance(target, Classes):
        gives_logits = target.link in ("softmax", "sigmoid")
        return Call(loss.name, {"from_logits": True, **loss.arguments}) if gives_logits else loss
    raise PgKerasError(
        errors.INVALID_PARAMETER,
        f'the loss "{loss.name}" is for classes, but "{target.name}" is predicted by regression',
        hint="Pass task := 'classification', or choose a loss such as mse.",
    )


def _class_weights(text: str, profile: TargetProfile) -> list[float]:
    if not isinstance(profile.target, Classes):
        raise PgKerasError(errors.INVALID_PARAMETER, "class_weight is for classification, and this is regression")
    if text.strip().lower() == "balanced":
        present = sum(count > 0 for count in profile.class_rows)
        return [profile.rows / (present * count) if count else 1.0 for count in profile.class_rows]
    return _named_weights(text, [label or "" for label in profile.target.labels])


def _named_weights(text: str, labels: Sequence[str]) -> list[float]:
    try:
        weights = json.loads(text)
    except (ValueError, RecursionError):
        weights = None
    if not isinstance(weights, dict) or not all(type(w) in (int, float) and 0 <= w < 1e30 for w in weights.values()):
        message = "class_weight must be 'balanced', or a JSON object from labels to weights of 0 or more"
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint="""For example: '{"fraud": 10}'.""")
    for label in weights.keys() - set(labels):
        message = f"class_weight names '{label}', which is not a class"
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint=did_you_mean(label, labels))
    return [float(weights.get(label, 1)) for label in labels]
