"""Readable names for summaries, which are also the names of columns and so must fit in 63 bytes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

from pgkeras.db.names import MAX_NAME_BYTES
from pgkeras.sources.related.times import DAY
from pgkeras.spec.related import Related, Summary

_WORDING = {
    "value": "{column}",
    "age": "days since {column}",
    "count": "count",
    "times": "distinct times",
    "since_first": "days since first",
    "since_last": "days since last",
    "between": "mean days between",
    "last": "last {column}",
    "last_label": "last {column}",
    "share": "share of {column} = {value}",
    **{function: f"{function} of {{column}}" for function in ("sum", "mean", "min", "max")},
}
_WORDING_BY_SECOND_DATE = {
    "count": "count by {column}",
    "since_last": "days since last {column}",
    "pending": "count awaiting {column}",
    "delay": "mean days to {column}",
}
_ELLIPSIS = ".."


def named(related: Related, summaries: Iterable[Summary], taken: Iterable[str]) -> list[Summary]:
    """Give each summary a name that no other has, and that is not `taken`."""
    used, result = set(taken), []
    for summary in summaries:
        suffixes = itertools.chain([""], (f" ({number})" for number in itertools.count(2)))
        name = next(each for each in (_name(related, summary, suffix) for suffix in suffixes) if each not in used)
        used.add(name)
        result.append(replace(summary, name=name))
    return result


def window_text(seconds: int) -> str:
    count, unit = (seconds // DAY, "day") if seconds >= DAY else (seconds // 3600, "hour")
    return f"last {unit}" if count == 1 else f"last {count} {unit}s"


def _name(related: Related, summary: Summary, suffix: str) -> str:
    """Name a summary. If the name is too long, the longest of the user's words in it is shortened."""
    wording = (_WORDING_BY_SECOND_DATE if summary.second_date and not summary.column else _WORDING)[summary.function]
    if summary.function == "share" and summary.value is None:
        wording = "share without {column}"
    template = f"{{table}}: {wording}{f', {window_text(summary.seconds)}' if summary.seconds else ''}{suffix}"
    column = summary.column or summary.second_date or ""
    if summary.column and summary.column_table != summary.table:
        column = f"{related.tables[summary.column_table].label}.{column}"
    words = {"table": related.tables[summary.table].label, "column": column, "value": summary.value or "''"}
    while len(template.format(**words).encode()) > MAX_NAME_BYTES:
        longest = max(words, key=lambda part: len(words[part].encode()))
        words[longest] = words[longest].removesuffix(_ELLIPSIS)[:-1] + _ELLIPSIS
    return template.format(**words)
