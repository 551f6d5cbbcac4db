"""Parsing the argument `related`, which is a list of tables or an object with the settings of each."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pgkeras.db.names import split_name
from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt

_SETTINGS = ("on", "time", "via", "static", "exclude", "table")
_UNSTORABLE = re.compile(r"\\u0000|[\ud800-\udfff]")
_HINT = """For example: '["orders", "tickets"]', or '{"orders": {"on": "customer_id", "time": "placed_at"}}'."""


@dataclass(frozen=True)
class Request:
    """What the user said of one table."""

    given: str
    table: str
    on: dict[str, str] | None = None
    """This maps each of the table's keys to a column of the table that it is joined to."""
    time: str | None = None
    via: str | None = None
    static: bool = False
    exclude: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return (split_name(self.given) or (None, self.given))[1]

    def long_form(self, **settings: object) -> str:
        """Return a SQL constant for this table, with these settings besides those that were given."""
        on = self.on and (next(iter(self.on)) if [*self.on] == [*self.on.values()][:1] else self.on)
        given = {"table": self.table != self.given and self.table, "on": on, "via": self.via, "time": self.time}
        merged = {name: value for name, value in {**given, **settings}.items() if value}
        return "'" + json.dumps({self.given: merged}, ensure_ascii=False).replace("'", "''") + "'"


def parse(text: str, argument: str = "related") -> list[Request]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if _UNSTORABLE.search(json.dumps(document, ensure_ascii=False).replace("\\\\", "")):
        raise _invalid(f"{argument} has a name with a NUL character or half a surrogate pair")
    requests = []
    for item in document if isinstance(document, list) else [document]:
        tables = {item: {}} if isinstance(item, str) else item
        if not isinstance(tables, dict):
            raise _invalid(f"{argument} must be a JSON list of tables, or an object with the settings of each")
        requests += [_request(name, settings) for name, settings in tables.items()]
    if not requests:
        raise _invalid(f"{argument} names no table")
    if len({request.given for request in requests}) < len(requests):
        raise _invalid(f"{argument} names a table twice")
    return requests


def _request(name: str, settings: Any) -> Request:
    where = f'of the related table "{excerpt(name)}"'
    if not isinstance(settings, dict):
        raise _invalid(f"the settings {where} must be a JSON object")
    for setting in settings.keys() - _SETTINGS:
        message, detail = f'unknown setting "{excerpt(setting)}" {where}', f"The settings are: {', '.join(_SETTINGS)}."
        raise PgKerasError(INVALID_PARAMETER, message, detail, did_you_mean(setting, _SETTINGS))
    settings = {setting: value for setting, value in settings.items() if value is not None}
    on, exclude = _as_list(settings.get("on")), _as_list(settings.get("exclude", []))
    if _are_names(on):
        on = dict(zip(on, on))
    if not (on is None or (on and isinstance(on, dict) and _are_names([*on.values()]))):
        raise _invalid(f'"on" {where} must be a column, a list of columns, or an object of pairs of columns')
    if not _are_names(exclude):
        raise _invalid(f'"exclude" {where} must be a list of columns')
    for setting in ("time", "via", "table"):
        if not isinstance(settings.get(setting, ""), str):
            raise _invalid(f'"{setting}" {where} must be a name')
    if not isinstance(settings.get("static", False), bool):
        raise _invalid(f'"static" {where} must be true or false')
    if settings.get("static") and "time" in settings:
        raise _invalid(f'"static" and "time" {where} cannot both be given')
    return Request(name, **{"table": name, **settings, "on": on, "exclude": exclude})


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _invalid(message: str) -> PgKerasError:
    return PgKerasError(INVALID_PARAMETER, message, hint=_HINT)
