"""madlib_examples."""

from __future__ import annotations

from pgkeras import errors, limits
from pgkeras.db import keys, names, ownership
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.times import interval_sql, positive_interval
from pgkeras.engine.serving import output_table
from pgkeras.engine.survey.targets import plural
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.related import origin, request
from pgkeras.sources.related.examples import Examples, Outcome
from pgkeras.sources.related.joins import Joins
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.source import open_source


@entry
def examples(
    session: Session,
    source: str | None,
    output: str | None,
    events: str | None,
    outcome: str | None,
    horizon: str | None,
    dates: list[str | None] | None,
    every: str | None,
    active: str | None,
    created_column: str | None,
    replace: bool | None,
) -> int:
    wanted = Outcome.parse(outcome)
    if horizon is None:
        hint = "It says how far ahead the outcome looks, as in horizon := '30 days'."
        raise PgKerasError(errors.INVALID_PARAMETER, "horizon must be given", hint=hint)
    if dates is not None and every is not None:
        raise PgKerasError(errors.INVALID_PARAMETER, "dates and every cannot both be given")
    horizon = positive_interval(session, horizon, "horizon")
    every = horizon if every is None else positive_interval(session, every, "every")
    active = active and interval_sql(positive_interval(session, active, "active"))
    entities, table = open_source(session, source), names.destination(session, output, replace=bool(replace))
    made = Examples(*_joined(session, entities, events), interval_sql(horizon))
    columns = {column.name: column.type_sql for column in made.key_columns}
    if columns.keys() & {origin.AS_OF, origin.OUTCOME}:
        message = f"the key of {entities} is named like a column that the examples need"
        raise PgKerasError(errors.DUPLICATE_COLUMN, message, hint="Rename it in a view.")
    columns.update({origin.AS_OF: made.as_of_type, origin.OUTCOME: wanted.sql_type})

    with output_table.filling(session, table, ownership.EXAMPLES, columns, entities) as empty:
        # The dates pass through text, and the planner cannot estimate the joins on them.
        with engine_settings(session), session.settings(DateStyle="ISO", enable_nestloop="off"):
            chosen = _dates(session, made, dates, interval_sql(every))
            created = made.creation_column(created_column)
            written = session.run(f"INSERT INTO {empty.sql} {made.query(wanted, chosen, created, active)}")
        since = f'its "{created.name}"' if created else "its first event"
        if not written:
            detail = f"An entity counts from {since} on."
            raise PgKerasError(errors.DATA_EXCEPTION, f"no row of {entities} has an example at any date", detail)
        session.notice(
            f"{plural(written, 'example')} at {plural(len(chosen), 'date')}; an entity counts from {since} on"
        )
    origin.record(session, names.existing(session, table.sql), origin.Origin(entities.schema, entities.name, horizon))
    if dialect(session).local_sites:
        session.run(f"ANALYZE {table.sql}")
    return written


def _joined(session: Session, entities: Relation, events: str | None) -> tuple[Tables, int]:
    """Return the tables, and the place of the first that `events` names. Any others lend it a key or a time."""
    if events is None:
        raise PgKerasError(
            errors.INVALID_PARAMETER, "events must name a table", hint="For example: events := 'orders'."
        )
    is_json = events.lstrip().startswith(("{", "["))
    requests = request.parse(events, "events") if is_json else [request.Request(events, events)]
    joins = Joins(session, entities, requests, events=requests[0])
    related = joins.described(origin.AS_OF)
    place = next(place for place, known in enumerate(joins.known) if known.request == requests[0])
    if related.path(place) != related.event_path(place) or related.path(place)[0] or not related.timed_tables(place):
        message = (
            f"{joins.known[place].relation} must have a time, and must be joined to {entities} by tables of events"
        )
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    if not keys.are_unique(session, entities, related.tables[0].parent_keys):
        listed = ", ".join(map(names.shown, related.tables[0].parent_keys))
        raise PgKerasError(errors.DATA_EXCEPTION, f"{entities} has several rows for one value of {listed}")
    return Tables(session, related, entities), place


def _dates(session: Session, made: Examples, given: list[str | None] | None, every: str) -> list[str]:
    if given is not None and not (given and all(isinstance(each, str) for each in given)):
        raise PgKerasError(errors.INVALID_PARAMETER, "dates must be a flat list of at least one date, with no NULL")
    if len(given or []) > limits.MAX_EXAMPLE_DATES:
        raise PgKerasError(errors.LIMIT_EXCEEDED, f"there are more dates than the limit of {limits.MAX_EXAMPLE_DATES}")
    dates = made.usual_dates(every) if given is None else made.ended_dates([*map(str, given)])
    if not dates:
        detail = "An example needs events before its date, and its horizon must have ended by the last event."
        raise PgKerasError(
            errors.DATA_EXCEPTION, "the events leave no date for an example", detail, "Shorten the horizon."
        )
    if given and len(dates) < len({*given}):
        session.notice(f"left out {plural(len({*given}) - len(dates), 'date')} whose horizon has not ended")
    return dates
