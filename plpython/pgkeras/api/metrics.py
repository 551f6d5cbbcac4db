"""The steps of the aggregate madlib_metrics. They run no query, so they work wherever the server puts them."""

from __future__ import annotations

import json
from collections import Counter

from pgkeras import errors, requests
from pgkeras.db.session import Session
from pgkeras.engine.serving.totals import Totals, require_boolean_answer
from pgkeras.errors import PgKerasError
from pgkeras.spec.serialiser import to_json


def fold_metrics(session: Session, states: list[str] | None, is_final: bool | None) -> str:
    """Fold states into one text of totals, or into the result.

    `states` alternates between totals and the rows that came after them, which are JSON arrays with a comma after each.
    """
    with requests.well_formed():
        totals, *others = [*map(Totals.from_text, filter(None, (states or [])[::2]))] or [Totals()]
        for other in others:
            totals.merge(other)
        pairs: Counter[tuple[str, str]] = Counter()  # Labels repeat, so each pair of them is looked at once.
        for truth, prediction in json.loads(f"[{''.join((states or [])[1::2])[:-1]}]"):
            if isinstance(truth, bool):
                truth = json.dumps(truth)
                require_boolean_answer(prediction)
            if isinstance(prediction, bool):
                pairs[truth, json.dumps(prediction)] += 1
            elif isinstance(prediction, str):
                pairs[truth, prediction] += 1
            elif isinstance(prediction, dict):
                totals.add(truth, prediction)
            elif prediction is not None:
                message = "madlib_metrics takes JSON only as an object from labels to probabilities"
                raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Cast one number to float8.")
        for pair, rows in pairs.items():
            totals.add(*pair, rows)
        totals.shrink()
        return to_json(totals.result()) if is_final else totals.to_text()
