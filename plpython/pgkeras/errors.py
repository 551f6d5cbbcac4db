"""The one exception that reaches users, and the SQLSTATEs that it carries."""

from __future__ import annotations

from collections.abc import Iterable

FEATURE_NOT_SUPPORTED = "0A000"
DATA_EXCEPTION = "22000"
OUT_OF_RANGE = "22003"
NULL_NOT_ALLOWED = "22004"
INVALID_PARAMETER = "22023"
SERIALIZATION_FAILURE = "40001"
WORKER_FAILED = "38000"
UNDEFINED_SCHEMA = "3F000"
INSUFFICIENT_PRIVILEGE = "42501"
INVALID_NAME = "42602"
NAME_TOO_LONG = "42622"
DUPLICATE_COLUMN = "42701"
UNDEFINED_COLUMN = "42703"
UNDEFINED_OBJECT = "42704"
DUPLICATE_OBJECT = "42710"
DATATYPE_MISMATCH = "42804"
WRONG_OBJECT_TYPE = "42809"
CANNOT_COERCE = "42846"
UNDEFINED_FUNCTION = "42883"
UNDEFINED_TABLE = "42P01"
DUPLICATE_TABLE = "42P07"
OUT_OF_MEMORY = "53200"
TOO_MANY_WORKERS = "53400"
LIMIT_EXCEEDED = "54000"
PREREQUISITE_STATE = "55000"
OBJECT_IN_USE = "55006"
QUERY_CANCELED = "57014"
INTERNAL_ERROR = "XX000"

THE_QUERY = "the query"
"""Messages and summaries use these words for a source that is a query."""


class PgKerasError(Exception):
    """An error that becomes one SQL error, with no traceback."""

    def __init__(self, sqlstate: str, message: str, detail: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.message = message
        self.detail = detail
        self.hint = hint

    @property
    def one_line(self) -> str:
        """Return the error as one line, for a result that reports it instead of raising it."""
        return f"{self.message}: {self.detail}" if self.detail else self.message

    @property
    def blames_input(self) -> bool:
        """Return whether the error is about what the user gave, rather than the server or an interruption."""
        return self.sqlstate[:2] in ("0A", "22", "3F", "42", "54", "55")

    def fields(self) -> list[str | None]:
        """Return the constructor's arguments, for crossing into another process."""
        return [self.sqlstate, self.message, self.detail, self.hint]


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice nearest to a misspelt word, if one is near."""
    import difflib  # This import is late, since it would take memory in every connection.

    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def not_finite(column: str) -> PgKerasError:
    hint = "Make such values NULL, or leave their rows out with a view."
    return PgKerasError(DATA_EXCEPTION, f'column "{column}" holds NaN or infinity', hint=hint)


def negative_target(loss: str, column: str, value: float) -> PgKerasError:
    message = f'the loss "{loss}" needs a target that is never negative, but "{column}" holds about {value:.2g}'
    hint = "Choose a loss such as mse or huber, or leave such rows out with a view."
    return PgKerasError(DATA_EXCEPTION, message, hint=hint)


def unusable_output(what: str) -> PgKerasError:
    detail = "An input lies far outside the range of the training data, or the weights are damaged."
    return PgKerasError(OUT_OF_RANGE, f"the model's {what} is NaN or infinite", detail)


def empty_table(table: object) -> PgKerasError:
    return PgKerasError(
        DATA_EXCEPTION, f"{table} gives no rows" if str(table) == THE_QUERY else f"table {table} is empty"
    )


def excerpt(text: str) -> str:
    """Return a short, printable form of a user's text, for a message."""
    text = "".join(character if character.isprintable() else " " for character in text[:81])
    return text if len(text) <= 80 else text[:77] + "..."


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    choice = nearest(word, choices)
    return None if choice is None else f'Did you mean "{choice}"?'
