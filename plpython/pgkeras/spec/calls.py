"""Parameter strings such as `SGD(learning_rate=0.1)`: read as literals, never evaluated."""

from __future__ import annotations

import ast
import math
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from pgkeras import limits
from pgkeras.errors import INVALID_PARAMETER, LIMIT_EXCEEDED, PgKerasError, excerpt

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
    """An optimizer, loss or metric as the user named it. The arguments are JSON values."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "arguments": dict(self.arguments)}

    @classmethod
    def from_json(cls, document: Any) -> Call:
        """The inverse of `to_json`, for a document that may have been edited."""
        if isinstance(document, dict) and document.keys() == {"name", "arguments"}:
            name, arguments = document["name"], document["arguments"]
            if isinstance(arguments, dict) and all(map(_is_name, [name, *arguments])):
                return cls(name, {key: _argument(value, f'argument "{key}"') for key, value in arguments.items()})
        raise PgKerasError(INVALID_PARAMETER, "a stored optimizer, loss or metric is malformed")

    def __str__(self) -> str:
        if not self.arguments:
            return self.name
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


def parse_call(text: str, what: str) -> Call:
    """Reads a name with optional keyword arguments. `what` is "optimizer", "loss" or "metric"."""
    _check_length(text, what)
    hint = f"Write a name, with any arguments by keyword, such as {_EXAMPLES[what]}."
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
    if node.args:
        raise PgKerasError(INVALID_PARAMETER, f'the arguments of {what} "{name}" must be passed by keyword', hint=hint)
    arguments: dict[str, Any] = {}
    for keyword in node.keywords:
        if keyword.arg is None or not _is_name(keyword.arg):
            raise unreadable
        subject = f'argument "{keyword.arg}" of {what} "{name}"'
        if keyword.arg in arguments:
            raise PgKerasError(INVALID_PARAMETER, f"{subject} is given twice")
        arguments[keyword.arg] = _argument(_literal(keyword.value, subject), subject)
    return Call(name, arguments)


def plain_name(name: str) -> str:
    """The same for a Keras function and for its class."""
    return name.replace("_", "").lower()


def is_regression_loss(loss: Call) -> bool:
    """Not the squared error, which is also a fair score for probabilities."""
    others = ("mae", "meanabsoluteerror", "mape", "meanabsolutepercentageerror", "huber", "logcosh", "quantile")
    return refuses_negative_targets(loss) or plain_name(loss.name) in others


def refuses_negative_targets(loss: Call) -> bool:
    return plain_name(loss.name) in ("poisson", "poissondeviance", "msle", "meansquaredlogarithmicerror")


def have_same_slots(first: Call, second: Call) -> bool:
    """Whether one optimizer can go on from the other's state. Equal sizes do not show that."""
    return plain_name(first.name) == plain_name(second.name) and _slot_choices(first) == _slot_choices(second)


def _slot_choices(optimizer: Call) -> list[Any]:
    arguments = optimizer.arguments
    switches = [bool(arguments.get(key)) for key in _ARGUMENTS_THAT_ADD_SLOTS]
    if plain_name(optimizer.name) == "muon":  # It always has a momentum, and a second slot for excluded layers.
        return [*switches, arguments.get("exclude_layers") or [], arguments.get("exclude_embeddings") in (None, True)]
    return [*switches, bool(arguments.get("momentum"))]


def parse_literal(text: str, what: str) -> Any:
    """Reads a finite number, string, boolean or None, or lists, tuples and dicts of those."""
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
    """A value that survives JSON unchanged. Dicts are refused, because Keras would build objects from them."""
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
