"""Optimizers, losses and metrics from their parsed names. Only Keras's public ones and custom functions resolve."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import keras

from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError, did_you_mean
from pgkeras.spec.calls import Call
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import custom, keras_private
from pgkeras.worker.complaints import complaint

LossFunction = Callable[[Any, Any], Any]

# Base classes, wrappers of other objects, and the namespaces' own plumbing.
_NOT_CHOICES = {
    *("Optimizer", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap", "Loss", "Metric", "MeanMetricWrapper"),
    *("Mean", "Sum", "get", "serialize", "deserialize"),
}
_ALIASES = {
    "bce": "binary_crossentropy",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "mse": "mean_squared_error",
    "msle": "mean_squared_logarithmic_error",
    "kld": "kl_divergence",
    "kullback_leibler_divergence": "kl_divergence",
    "logcosh": "log_cosh",
    "huber_loss": "huber",
    "cosine": "cosine_similarity",
    "cosine_proximity": "cosine_similarity",
    "rmse": "RootMeanSquaredError",
    "r2": "R2Score",
}
_OPTIMIZER_FLAGS = ("nesterov", "amsgrad", "centered", "use_ema", "relative_step", "exclude_embeddings")
_OPTIMIZER_COUNTS = ("gradient_accumulation_steps", "ema_overwrite_frequency", "ns_steps", "warmup_steps")
# For these, None switches something off. For any other argument it stands for the default, as in Keras 2.
_OFF_WHEN_NONE = {"Muon": ("weight_decay", "adam_weight_decay", "rms_rate")}
_UNSUITABLE_LOSSES = {
    "ctc": "It needs a sequence of labels for each row, and a target is one label or one number.",
    "circle": "It compares the rows of a batch with each other, so a row has no loss of its own.",
}
_GENERALIZED_CROSS_ENTROPY = "categoricalgeneralizedcrossentropy"
# These keep running means or whole columns, which do not add up across shards.
_UNMERGEABLE = ("PearsonCorrelation", "ConcordanceCorrelation", "pearson_correlation", "concordance_correlation")
_MAX_METRIC_SIZE = 100_000
_EVALUATED_ANYWAY = ("f1", "f1_macro", "macro_f1", "macro_precision", "macro_recall")


def make_optimizer(call: Call) -> keras.optimizers.Optimizer:
    """A new optimizer. Keras 2's `lr`, `decay` and `epsilon=None` mean what they meant there."""
    optimizer_class = _resolve(call.name, keras.optimizers, "optimizer")
    arguments = _optimizer_arguments(call, optimizer_class)
    if decay := arguments.pop("decay", None):
        default = _parameters(optimizer_class)["learning_rate"].default
        rate = arguments.get("learning_rate", default)
        arguments["learning_rate"] = keras.optimizers.schedules.InverseTimeDecay(rate, 1, decay)
    # A fixed name, because Keras would number it by what the process made before.
    return _create(optimizer_class, {"name": optimizer_class.__name__.lower(), **arguments}, call, "optimizer")


def split_learning_rate(call: Call) -> tuple[Call, float | None]:
    """The call without its rate, and the rate, where assigning it afterwards gives the same optimizer."""
    optimizer_class = _resolve(call.name, keras.optimizers, "optimizer")
    arguments = _optimizer_arguments(call, optimizer_class)
    if arguments.get("decay") or "learning_rate" not in arguments:
        return call, None
    rest = {key: value for key, value in call.arguments.items() if key not in ("lr", "learning_rate")}
    return Call(call.name, rest), arguments["learning_rate"]


def make_loss(call: Call, function_table: str | None = None) -> LossFunction:
    """A function of (y_true, y_pred) that gives one loss for each row."""
    found = custom.find(function_table, call.name) or _keras_loss(call)
    _check_keywords(call, "loss", _keywords(found) - {"reduction", "dtype"})
    arguments = _loss_arguments(call, found)
    if not inspect.isclass(found):
        loss = keras_private.unreduced_loss(found, arguments)
    else:
        loss = _create(found, {**arguments, "reduction": None}, call, "loss")

    def per_row(y_true: Any, y_pred: Any) -> Any:
        losses = loss(y_true, y_pred)
        if len(losses.shape) == 0:  # Dice and Tversky pool the batch, so every row gets the batch's loss.
            return keras.ops.broadcast_to(losses, keras.ops.shape(y_pred)[:1])
        extra_axes = tuple(range(1, len(losses.shape)))
        return keras.ops.mean(losses, axis=extra_axes) if extra_axes else losses

    return per_row


def takes_class_numbers(call: Call) -> bool:
    """Whether a loss wants each row's class as a number rather than one-hot."""
    name = _plain(call.name)
    return name.startswith("sparse") or name == _GENERALIZED_CROSS_ENTROPY


def _keras_loss(call: Call) -> Any:
    name = _plain(call.name)
    if name in _UNSUITABLE_LOSSES:
        raise PgKerasError(FEATURE_NOT_SUPPORTED, f'loss "{call.name}" is not supported', _UNSUITABLE_LOSSES[name])
    if name == _GENERALIZED_CROSS_ENTROPY:
        return _generalized_cross_entropy
    return _resolve(call.name, keras.losses, "loss")


def _generalized_cross_entropy(y_true: Any, y_pred: Any, q: float = 0.5, from_logits: bool = False) -> Any:
    """Unlike Keras's other losses, its own takes neither a column of class numbers nor logits."""
    probabilities = keras.ops.softmax(y_pred) if from_logits else y_pred
    return keras.losses.CategoricalGeneralizedCrossEntropy(q, reduction=None)(y_true[:, 0], probabilities)


def _plain(name: str) -> str:
    """The same for a Keras function and for its class."""
    return name.replace("_", "").lower()


def make_metric(call: Call, output_units: int, sparse: bool, function_table: str | None = None) -> keras.metrics.Metric:
    """A new metric whose variables all exist and add up across shards. `sparse`: targets are class numbers."""
    found = custom.find(function_table, call.name) or _keras_metric(call, output_units, sparse)
    if found.__name__ in _UNMERGEABLE:
        raise PgKerasError(
            FEATURE_NOT_SUPPORTED,
            f'metric "{call.name}" is not supported',
            "It correlates the values within a batch or a row, so its parts cannot be added up across shards.",
        )
    _check_keywords(call, "metric", _keywords(found) - {"dtype"})
    for key, most in (("num_thresholds", _MAX_METRIC_SIZE), ("num_labels", output_units), ("num_classes", 1000)):
        if isinstance(value := call.arguments.get(key), (int, float)) and value > most:
            raise PgKerasError(INVALID_PARAMETER, f'argument "{key}" of metric "{call.name}" must be at most {most}')
    if inspect.isclass(found):
        metric = _create(found, {"name": call.name, **call.arguments}, call, "metric")
    else:
        metric = keras.metrics.MeanMetricWrapper(found, name=call.name, **call.arguments)
    _rehearse(metric, call, output_units, sparse)
    return metric


def check_recipe(recipe: Recipe) -> None:
    """Whatever can be refused without a network."""
    make_optimizer(recipe.optimizer)
    make_loss(recipe.loss, recipe.function_table)
    for call in recipe.metrics:
        if not custom.find(recipe.function_table, call.name):
            _keras_metric(call, output_units=1, sparse=False)


def _keras_metric(call: Call, output_units: int, sparse: bool) -> Any:
    if call.name != "Accuracy" and call.name.lower() in ("accuracy", "acc"):
        kind = "Binary" if output_units == 1 else "SparseCategorical" if sparse else "Categorical"
        return getattr(keras.metrics, f"{kind}Accuracy")
    if call.name.lower() in _EVALUATED_ANYWAY:
        hint = (
            "madlib_evaluate always gives macro_f1, macro_precision and macro_recall for classes. "
            "To follow F1 in each epoch, use Keras's F1Score(average='macro')."
        )
        raise PgKerasError(INVALID_PARAMETER, f'unknown metric "{call.name}"', hint=hint)
    return _resolve(call.name, keras.metrics, "metric", also=["accuracy"])


def _rehearse(metric: keras.metrics.Metric, call: Call, output_units: int, sparse: bool) -> None:
    """Feeds two made-up rows, which creates any variables that depend on the width and shows any misfit."""
    y_pred = keras.ops.full((2, output_units), 1 / output_units)
    y_true = keras.ops.zeros((2, 1 if sparse else output_units))
    try:
        metric.update_state(y_true, y_pred)
        result = metric.result()
    except Exception as error:  # Keras checks few arguments, so a wrong one can raise anything.
        message = f'metric "{call}" does not fit an output of width {output_units}'
        raise PgKerasError(INVALID_PARAMETER, message, complaint(error)) from None
    if keras.ops.size(result) != 1:
        raise PgKerasError(
            INVALID_PARAMETER,
            f'metric "{call}" gives several numbers instead of one',
            hint="Give it one threshold, or an average such as F1Score(average='macro').",
        )
    metric.reset_state()


@functools.cache
def _choices(namespace: ModuleType) -> dict[str, Any]:
    members = inspect.getmembers(namespace, lambda member: inspect.isclass(member) or inspect.isfunction(member))
    return {name: member for name, member in members if name not in _NOT_CHOICES and not name.startswith("_")}


def _resolve(name: str, namespace: ModuleType, what: str, also: Iterable[str] = ()) -> Any:
    """The class or function of exactly that name, or else of that name in another case or without underscores."""
    choices = _choices(namespace)
    for wanted in (name, _ALIASES.get(name.lower(), name)):
        if wanted in choices:
            return choices[wanted]
    wanted = _plain(_ALIASES.get(name.lower(), name))
    for choice, found in choices.items():
        if _plain(choice) == wanted:
            return found
    aliases = [alias for alias, target in _ALIASES.items() if target in choices]
    hint = did_you_mean(name, [*choices, *aliases, *also])
    raise PgKerasError(INVALID_PARAMETER, f'unknown {what} "{name}"', hint=hint)


def _keywords(target: Any) -> set[str]:
    return set(_parameters(target)) - {"self", "kwargs", "y_true", "y_pred"}


def _parameters(target: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(target.__init__ if inspect.isclass(target) else target).parameters


def _check_keywords(call: Call, what: str, keywords: set[str]) -> None:
    for key in call.arguments:
        if key not in keywords:
            raise PgKerasError(
                INVALID_PARAMETER,
                f'{what} "{call.name}" has no argument "{key}"',
                f"It takes: {', '.join(sorted(keywords))}." if keywords else "It takes none.",
                did_you_mean(key, sorted(keywords)),
            )
    Call.from_json(call.to_json())  # Refuses nested objects in a call that was not parsed.


def _loss_arguments(call: Call, loss: Any) -> dict[str, Any]:
    """Checked now, because Keras would take most values and then fail or misread them in the middle of training."""
    arguments = {}
    for key, value in call.arguments.items():
        default = _parameters(loss)[key].default
        if isinstance(default, bool):
            valid, expected = isinstance(value, int) and value in (0, 1), "True or False"
        elif key == "q":
            valid, expected = type(value) is float and 0 < value < 1, "above 0 and below 1"
        else:
            numbers = value if isinstance(value, list) else [value]
            valid, expected = all(type(number) in (int, float) for number in numbers), "a number"
        if not (valid or key == "name" or value is default):
            raise _wrong_value(call, "loss", key, expected)
        arguments[key] = float(value) if type(value) is int and isinstance(default, float) else value
    return arguments


def _wrong_value(call: Call, what: str, key: str, expected: str) -> PgKerasError:
    given = call.arguments.get(key, call.arguments.get("lr"))
    return PgKerasError(
        INVALID_PARAMETER, f'argument "{key}" of {what} "{call.name}" must be {expected}, not {given!r:.80}'
    )


def _optimizer_arguments(call: Call, optimizer_class: type) -> dict[str, Any]:
    """The arguments in Keras 3's spelling, checked now because Keras would only fail at the first step."""
    _check_keywords(call, "optimizer", (_keywords(optimizer_class) | {"lr", "decay"}) - {"name"})
    may_be_off = _OFF_WHEN_NONE.get(optimizer_class.__name__, ())
    arguments = {key: value for key, value in call.arguments.items() if value is not None or key in may_be_off}
    if "lr" in arguments:
        if "learning_rate" in arguments:
            raise PgKerasError(INVALID_PARAMETER, f'optimizer "{call.name}" is given both "lr" and "learning_rate"')
        arguments["learning_rate"] = arguments.pop("lr")
    for key, value in arguments.items():
        if value is None:
            continue
        if key == "exclude_layers":
            valid, expected = isinstance(value, list) and all(map(_is_pattern, value)), "a list of layer names"
        elif key in _OPTIMIZER_FLAGS:
            valid, expected = isinstance(value, int) and value in (0, 1), "True or False"
        elif key in _OPTIMIZER_COUNTS:
            valid, expected = type(value) is int and value >= 0, "a whole number"
        elif type(value) not in (int, float):
            valid, expected = False, "a number"
        else:
            arguments[key] = float(value)
            valid, expected = _in_range(key, value)
        if not valid:
            raise _wrong_value(call, "optimizer", key, expected)
    return arguments


def _is_pattern(value: Any) -> bool:
    try:
        re.compile(value)
    except (TypeError, re.error):
        return False
    return True


def _in_range(key: str, value: float) -> tuple[bool, str]:
    if key in ("beta_1", "beta_2"):
        return 0 <= value < 1, "at least 0 and below 1"
    if key in ("momentum", "rho", "ema_momentum"):
        return 0 <= value <= 1, "between 0 and 1"
    if "clip" in key or key == "loss_scale_factor":
        return value > 0, "above 0"
    may_be_negative = key in ("learning_rate_power", "beta_2_decay", "muon_b")
    return may_be_negative or value >= 0, "0 or more"


def _create(target: type, arguments: dict[str, Any], call: Call, what: str) -> Any:
    try:
        return target(**arguments)
    except Exception as error:  # Keras checks few arguments, so a wrong one can raise anything.
        raise PgKerasError(INVALID_PARAMETER, f'invalid {what} "{call.name}"', complaint(error)) from None
