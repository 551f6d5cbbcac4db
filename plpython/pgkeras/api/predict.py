"""madlib_predict, madlib_predict_proba and madlib_predict_raw."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.columns.spec import REGRESSION
from pgkeras.db import names, pinning
from pgkeras.db.session import Session
from pgkeras.engine.serving import applying, cache, unused
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.one_row import Deferred
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import RowForm

_MAX_HINTED_COLUMNS = 20
_MAX_GUESSES = 1024
_PLAIN_FORMS = ("answer", "probabilities", "outputs")

_guesses: dict[tuple[str | None, str], applying.Guess] = {}
"""These are for the names and forms whose last row went to a shared worker as it was given."""


def hold(session: Session, model: str | None) -> str | None:
    def pin() -> str | None:
        token = cache.pin(session, names.existing(session, model, "model"))
        if served := cache.pinned(token):
            served.model.encoding.targets[0].require_row_predictions(served.model.table)
            target = served.model.encoding.targets[0]
            served.spelt_labels = list(target_kind_of(target).labels(session, target))
        return token

    return pinning.token_for(pin)


def unused_columns(session: Session, model: str | None, row_type: int | None) -> str | None:
    """Return the columns that the model does not read.

    If the model is faulty or cannot be read now, predict_row reports it.
    """
    if row_type is None:
        return None
    try:
        with session.unless_abandoned():
            return unused.as_nulls(session, model, int(row_type))
    except PgKerasError as error:
        if not error.blames_input:
            raise
    return None


def predict_row(
    session: Session,
    model: str | None,
    row: bytes | None,
    form: str,
    argument: str | None,
    token: str | None,
    trigger_depth: int | None,
) -> str | list[float] | Deferred | None:
    """Predict for one row.

    `form` tells which SQL function calls. `argument` is an explanation's label, or an interval's coverage.
    """
    if (guess := _guesses.pop((model, form), None)) and row:
        guess.send_ahead(session, row)
    pinned = cache.pinned(token)

    def read() -> cache.Served:
        return cache.served(session, names.existing(session, model, "model"))

    def answer(served: cache.Served) -> str | list[float] | Deferred | None:
        served.model.encoding.targets[0].require_row_predictions(served.model.table)
        whole = row
        if row and trigger_depth:
            from pgkeras.engine.serving.generated import completed  # Importing this module late saves memory.

            whole = completed(session, row, served.model.encoding.columns_of(served.model.encoding.features))
        try:
            whole = _with_related(session, served, whole)
            given = served.readings.applied(session, whole) if whole and served.model.encoding.readings else whole
            if isinstance(given, Deferred):
                return given
            if form in _PLAIN_FORMS and served.shared_name and given == row:
                if len(_guesses) >= _MAX_GUESSES:
                    _guesses.clear()
                _guesses[model, form] = applying.Guess(served.shared_name, _asked_form(served, form))
            return _in_form(session, served, given, form, argument, pinned.spelt_labels if pinned else ())
        except PgKerasError as error:
            if error.sqlstate == errors.UNDEFINED_COLUMN and row and row.startswith(b'{"f1":'):
                raise _unnamed_fields(served.model.encoding) from None
            raise

    return pinning.use(session, "model", model, token, pinned, read, answer)


def _with_related(session: Session, served: cache.Served, row: bytes | None) -> bytes | None:
    if row is None or served.model.encoding.related is None:
        return row
    from pgkeras.sources.related.row import with_related  # Importing this module late saves memory.

    return with_related(session, served.model.encoding.related, served.model.table, served.token, row)


def _unnamed_fields(encoding: Encoding) -> PgKerasError:
    features = encoding.columns_of(encoding.features)
    columns = ", ".join(names.shown(name) for name in features[:_MAX_HINTED_COLUMNS])
    if len(features) > _MAX_HINTED_COLUMNS:
        columns += ", ..."
    return PgKerasError(
        errors.UNDEFINED_COLUMN,
        "the input is a tuple without column names",
        "SQL calls the fields of (a, b) and ROW(a, b) f1 and f2, and a model finds its features by name.",
        f"Pass the table's alias, or a row with names: (SELECT r FROM (SELECT {columns}) r)",
    )


def _asked_form(served: cache.Served, form: str) -> RowForm:
    return "outputs" if form == "outputs" else "probabilities" if form == "probabilities" else served.answer_form


def _in_form(
    session: Session,
    served: cache.Served,
    row: bytes | None,
    form: str,
    argument: str | None,
    spelt_labels: Sequence[str | None],
) -> str | list[float] | None:
    target = served.answering_target
    kind = target_kind_of(target)
    if form == "explanation":
        from pgkeras.api.explain import explain_row  # Importing this module late saves memory.

        return explain_row(session, served, row, argument, spelt_labels or kind.labels(session, target))
    if form == "interval":
        from pgkeras.api.predict_interval import predict_interval

        return predict_interval(session, served, row, argument)
    if form == "probabilities" and not target.texts and not target.IS_RAW_OUTPUT:
        what = "a regression" if target.TASK == REGRESSION else f"an {target.TASK}"
        message = f"{served.model.table} is {what} model, so it has no probabilities"
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint="Use madlib_predict.")
    if row is None:
        return None
    numbers = applying.predict_row(session, served, row, _asked_form(served, form))
    if form == "outputs":
        return numbers
    labels = spelt_labels or kind.labels(session, target)
    if form == "probabilities":
        values = [numbers[place :: len(labels)] for place in range(len(labels))] if target.follows else numbers
        probabilities = {label: value for label, value in zip(labels, values) if label is not None}
        return json.dumps(probabilities, ensure_ascii=False)
    return kind.answer_text(target, numbers, labels)
