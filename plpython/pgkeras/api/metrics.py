"""The steps of the aggregate madlib_metrics. They run no query, so they work wherever the server puts them."""

from __future__ import annotations

import json

from pgkeras import requests
from pgkeras.db.session import Session
from pgkeras.engine.serving.totals import Totals
from pgkeras.spec.serialiser import to_json

_LEAST_ROOM_BYTES = 4096


def fold_metrics(session: Session, states: list[str] | None, is_final: bool | None) -> str:
    """Fold states into one, or into the result. sql/43_metrics.sql describes a state.

    A state's rows are JSON arrays with a comma after each.
    """
    with requests.well_formed():
        parts = [state[1:].split("\n", 1) for state in states or []]
        totals, *others = [Totals.from_text(text) for text, _ in parts if text] or [Totals()]
        for other in others:
            totals.merge(other)
        totals.add(json.loads(f"[{''.join(rows for _, rows in parts)[:-1]}]"))
        totals.shrink()
        if is_final:
            return to_json(totals.result())
        text = totals.to_text()
        return f"{chr(ord('A') + (len(text) + _LEAST_ROOM_BYTES).bit_length())}{text}\n"
