"""Parameter strings such as `SGD(learning_rate=0.1)`: read as literals, never evaluated."""

from __future__ import annotations

import ast
import math
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError, did_you_mean, excerpt
from pgkeras.spec.signatures import POSITIONAL

RATE = "learning_rate"
"""This is the one argument that may itself be a call, which is a schedule."""
ALIASES = {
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
"""These are the short and the older names of losses and metrics."""

_EXAMPLES = {
    "optimizer": "adam or SGD(learning_rate=0.1, momentum=0.9)",
    "loss": "mse or Huber(delta=2.0)",
    "metric": "accuracy or TopKCategoricalAccuracy(k=3)",
}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_KERAS_PATH = re.compile(
    r"((tf|tensorflow)\.)?(keras\.)?(optimizers|losses|metrics)\.((legacy|experimental)\.)?", re.IGNORECASE
)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_ARGUMENTS_THAT_ADD_SLOTS = ("amsgrad", "centered", "use_ema", "gradient_accumulation_steps")
_MAX_DEPTH = 16
_MAX_INTEGER = 2**63


@dataclass(frozen=True)
class Call:
    """An optimizer, loss or metric as the user named it. The arguments are JSON values, or a schedule."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        arguments = {key: each.to_json() if isinstance(each, Call) else each for key, each in self.arguments.items()}
        return {"name": self.name, "arguments": arguments}

    @classmethod
    def from_json(cls, document: Any, is_schedule: bool = False) -> Call:
        """Read what `to_json` wrote, which may have been edited since."""
        if isinstance(document, dict) and document.keys() == {"name", "arguments"}:
            name, arguments = document["name"], document["arguments"]
            if isinstance(arguments, dict) and all(map(_is_name, [name, *arguments])):
                return cls(name, {key: _stored_argument(key, value, is_schedule) for key, value in arguments.items()})
        raise PgKerasError(INVALID_PARAMETER, "a stored optimizer, loss or metric is malformed")

    def __str__(self) -> str:
        if not self.arguments:
            return self.name
        shown = {key: str(value) if isinstance(value, Call) else repr(value) for key, value in self.arguments.items()}
        return f"{self.name}({', '.join(f'{key}={value}' for key, value in shown.items())})"


def _stored_argument(key: str, value: Any, of_schedule: bool) -> Any:
    if key == RATE and not of_schedule and isinstance(value, dict) and "arguments" in value:
        return Call.from_json(value, is_schedule=True)
    return _argument(value, f'argument "{key}"')


def parse_call(text: str, what: str) -> Call:
    """Read a name with optional arguments. `what` is "optimizer", "loss" or "metric"."""
    _check_length(text, what)
    hint = f"Write a name, with any arguments in brackets, such as {_EXAMPLES[what]}."
    unreadable = PgKerasError(INVALID_PARAMETER, f'cannot read the {what} "{excerpt(text)}"', hint=hint)
    head, bracket, tail = _unquoted(text).partition("(")
    path = _KERAS_PATH.match(head)
    name = head[path.end() if path else 0 :].strip()
    if not _is_name(name):
        raise unreadable
    if not bracket:
        return Call(name)

    node = _expression(f"f({tail}")
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise unreadable
    return _call(name, node, what, unreadable)


def _call(name: str, node: ast.Call, what: str, unreadable: PgKerasError) -> Call:
    in_order = next(
        (keys.split() for each, keys in POSITIONAL[what].items() if plain_name(each) == plain_name(name)), []
    )
    if len(node.args) > len(in_order):
        detail = f"Only these may go by position: {', '.join(in_order)}." if in_order else None
        raise PgKerasError(INVALID_PARAMETER, f'pass the arguments of {what} "{name}" by keyword', detail)
    arguments: dict[str, Any] = {}
    for key, value in [*zip(in_order, node.args), *((keyword.arg, keyword.value) for keyword in node.keywords)]:
        if key is None or not _is_name(key):
            raise unreadable
        subject = f'argument "{key}" of {what} "{name}"'
        schedule = _schedule(value, unreadable) if what == "optimizer" and key in (RATE, "lr") else None
        key = RATE if schedule else key
        if key in arguments:
            raise PgKerasError(INVALID_PARAMETER, f"{subject} is given twice")
        arguments[key] = schedule or _argument(_literal(value, subject), subject)
    return Call(name, arguments)


def _schedule(node: ast.expr, unreadable: PgKerasError) -> Call | None:
    """Read a call of a class, whose path, as in `keras.optimizers.schedules.CosineDecay`, is ignored."""
    if isinstance(node, ast.Call):
        name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
        if _is_name(name):
            return _call(schedule_name(name), node, "schedule", unreadable)
    return None


def schedule_name(name: str) -> str:
    """Return Keras's spelling of a schedule's name."""
    known = [*POSITIONAL["schedule"]]
    for each in known:
        if plain_name(each) == plain_name(name):
            return each
    detail = f"The schedules are: {', '.join(known)}. Nothing is evaluated."
    raise PgKerasError(INVALID_PARAMETER, f'unknown learning rate schedule "{name}"', detail, did_you_mean(name, known))


def plain_name(name: str) -> str:
    """Return a form of the name that a Keras function and its class share."""
    return name.replace("_", "").lower()


def is_regression_loss(loss: Call) -> bool:
    """Return whether the loss is only for regression. The squared error is not, since it also suits probabilities."""
    others = ("mae", "meanabsoluteerror", "mape", "meanabsolutepercentageerror", "huber", "logcosh", "quantile")
    return refuses_negative_targets(loss) or plain_name(loss.name) in others


def refuses_negative_targets(loss: Call) -> bool:
    return plain_name(loss.name) in ("poisson", "poissondeviance", "msle", "meansquaredlogarithmicerror")


def have_same_slots(first: Call, second: Call) -> bool:
    """Return whether one optimizer can go on from the other's state. Equal sizes do not show that."""
    return plain_name(first.name) == plain_name(second.name) and _slot_choices(first) == _slot_choices(second)


def _slot_choices(optimizer: Call) -> list[Any]:
    arguments = optimizer.arguments
    switches = [bool(arguments.get(key)) for key in _ARGUMENTS_THAT_ADD_SLOTS]
    if plain_name(optimizer.name) == "muon":  # It always has a momentum, and a second slot for excluded layers.
        return [*switches, arguments.get("exclude_layers") or [], arguments.get("exclude_embeddings") in (None, True)]
    return [*switches, bool(arguments.get("momentum"))]


def parse_literal(text: str, what: str) -> Any:
    """Read a finite number, string, boolean or None, or lists, tuples and dicts of those."""
    _check_length(text, what)
    node = _expression(text.strip())
    if node is None:
        raise PgKerasError(INVALID_PARAMETER, f'cannot read {what} "{excerpt(text)}"', "It is not a Python literal.")
    return _literal(node, what)


def _check_length(text: str, what: str) -> None:
    if len(text) > limits.MAX_PARAMETER_CHARACTERS:
        raise PgKerasError(
            LIMIT_EXCEEDED, f"{what} has {len(text)} characters, above the limit of {limits.MAX_PARAMETER_CHARACTERS}"
        )


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and _NAME.fullmatch(value) is not None


def _unquoted(text: str) -> str:
    text = text.strip()
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].strip()
    return text


def _expression(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The parser would write them to the server's log.
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr | None, subject: str, depth: int = 0) -> Any:
    _check_depth(depth, subject)
    if isinstance(node, ast.Constant):
        return _scalar(node.value, subject)
    if isinstance(node, ast.Name) and node.id.lower() in _CONSTANTS:
        return _CONSTANTS[node.id.lower()]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.UAdd)):
        number = _literal(node.operand, subject, depth + 1)
        if type(number) in (int, float):
            return -number if isinstance(node.op, ast.USub) else number
    if isinstance(node, (ast.List, ast.Tuple)):
        items = [_literal(item, subject, depth + 1) for item in node.elts]
        return items if isinstance(node, ast.List) else tuple(items)
    if isinstance(node, ast.Dict):
        keys = [_scalar(_literal(key, subject, depth + 1), subject) for key in node.keys]
        return {key: _literal(node.values[position], subject, depth + 1) for position, key in enumerate(keys)}
    raise _not_literal(subject)


def _argument(value: Any, subject: str, depth: int = 0) -> Any:
    """Return an argument that survives JSON unchanged.

    Dicts are refused, because Keras would build objects from them.
    """
    _check_depth(depth, subject)
    if isinstance(value, (list, tuple)):
        return [_argument(item, subject, depth + 1) for item in value]
    if isinstance(value, dict):
        raise PgKerasError(INVALID_PARAMETER, f"{subject} cannot be a dict")
    return _scalar(value, subject)


def _scalar(value: Any, subject: str) -> Any:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, (int, float)):
        raise _not_literal(subject)
    if abs(value) >= _MAX_INTEGER if isinstance(value, int) else not math.isfinite(value):
        raise PgKerasError(INVALID_PARAMETER, f"a number in {subject} is out of range")
    return value


def _check_depth(depth: int, subject: str) -> None:
    if depth > _MAX_DEPTH:
        raise PgKerasError(LIMIT_EXCEEDED, f"{subject} is nested deeper than the limit of {_MAX_DEPTH} levels")


def _not_literal(subject: str) -> PgKerasError:
    return PgKerasError(
        INVALID_PARAMETER,
        f"{subject} must be a literal",
        "Numbers, quoted strings, True, False, None and lists of those are accepted. Nothing is evaluated.",
    )
