"""What the arguments related, as_of and horizon do to a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pgkeras import errors, limits
from pgkeras.db import catalog, models, names
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.times import positive_interval
from pgkeras.errors import PgKerasError
from pgkeras.sources.related import origin, request
from pgkeras.sources.related.features import MOST_COLUMNS
from pgkeras.sources.related.joins import Joins
from pgkeras.sources.related.time_columns import require_time
from pgkeras.sources.related.times import Moment
from pgkeras.sources.source import featured_rows, open_source, with_related
from pgkeras.spec.related import Related
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.related.choosing import Chooser
from pgkeras.tasks.supervised.backend.related.naming import named, window_text
from pgkeras.tasks.supervised.backend.related.survey import surveyed

MOST_SUMMARIES = 120


@dataclass(frozen=True)
class Prepared:
    options: Options
    """These are the arguments of a plain fit on `rows`."""
    rows: Relation
    """This is the source with its related features, which are not computed yet."""
    related: Related | None


def prepared(session: Session, options: Options, source: Relation) -> Prepared:
    related = _of_earlier_fit(session, options)
    if related is None and options.related is None and options.as_of is None and options.horizon is None:
        return Prepared(options, source, None)
    columns = catalog.columns(session, source)
    as_of = _as_of_column(session, options, source, columns, related)
    if options.related is not None and related is None and not options.warm_start:
        related = _described(session, options, source, columns, as_of)
    options = with_time_split(session, options, source, as_of)
    joining = [
        name for table in (related.tables if related else []) if table.parent is None for name in table.parent_keys
    ]
    rows = with_related(session, source, related) if related else source
    unused = [*joining, *([as_of.name] if as_of else [])]
    return Prepared(_without(options, unused, catalog.columns(session, rows), rows, related), rows, related)


def with_time_split(session: Session, options: Options, source: Relation, as_of: Column | None) -> Options:
    """Validate on the latest dates, unless the call names another way or there is only one date."""
    horizon = options.horizon
    if horizon is None and as_of and (made_from := origin.origin_of(session, source)):
        horizon = made_from.horizon
    by = options.validation_by
    if by is None and options.validation_table is None and as_of:
        has_several = session.value(f"SELECT min({as_of.sql}) < max({as_of.sql}) FROM {source.sql}")
        by = as_of.name if has_several else None
    if options.horizon is not None and as_of is None and by is None:
        raise PgKerasError(errors.INVALID_PARAMETER, "horizon needs a date, in as_of or in validation_by")
    horizon = horizon and positive_interval(session, horizon, "horizon")
    return replace(options, validation_by=by, horizon=horizon, as_of=as_of.name if as_of else None)


def validation_rows(session: Session, text: str, related: Related | None) -> Relation:
    """Open the validation rows.

    Unlike rows to score, they must have their date, or today's events would leak the target.
    """
    rows = open_source(session, text)
    catalog.require_columns(session, rows, related.source_columns if related else [], "The related features need it.")
    return featured_rows(session, rows, related)


def used_by(related: Related | None, columns: Sequence[str]) -> Related | None:
    """Return the description with only the summaries among a model's columns, if there are any."""
    used = [summary for summary in (related.summaries if related else []) if summary.name in columns]
    return related.with_summaries(used) if related and used else None


def _of_earlier_fit(session: Session, options: Options) -> Related | None:
    if options.related_of is not None:
        return models.read_model(session, models.model_table(session, options.related_of)).encoding.related
    if not options.warm_start or names.look_up(session, options.model, "output") is None:
        return None
    if options.related is not None:
        session.notice("a warm start keeps the model's related tables, so those given are not used")
    return models.read_model(session, models.model_table(session, options.model)).encoding.related


def _as_of_column(
    session: Session, options: Options, source: Relation, columns: Sequence[Column], earlier: Related | None
) -> Column | None:
    name = (earlier and earlier.as_of) or options.as_of
    if name is None and options.related is not None and any(each.name == origin.AS_OF for each in columns):
        name = origin.AS_OF
    if name is None:
        return None
    column = require_time(catalog.pick(columns, name, source, "as_of"), source)
    if session.rows(f"SELECT 1 FROM {source.sql} WHERE NOT {Moment(column.sql, column.base).is_known} LIMIT 1"):
        message = (
            f'column "{column.name}" of {source} must give every row a date, and holds NULL, infinity or a far year'
        )
        raise PgKerasError(errors.NULL_NOT_ALLOWED, message, hint="Leave such rows out with a query.")
    return column


def _described(
    session: Session, options: Options, source: Relation, columns: Sequence[Column], as_of: Column | None
) -> Related:
    target = None if options.target is None else catalog.pick(columns, options.target, source, "target").name
    joins = Joins(session, source, request.parse(str(options.related)))
    related = joins.described(as_of.name if as_of else None)
    timed = next((known for table, known in zip(related.tables, joins.known) if table.time), None)
    if timed and as_of is None:
        raise PgKerasError(
            errors.INVALID_PARAMETER,
            f"the related table {timed.relation} has a time, so as_of must name a date column of {source}",
            "Without it, a row would learn from events that came after its target.",
            "madlib_examples makes such a source. For a target about the present, pass a query with now() AS as_of.",
        )
    if not session.rows(f"SELECT 1 FROM {source.sql} LIMIT 1"):
        raise errors.empty_table(source)
    most = min(MOST_SUMMARIES, min(limits.MAX_FEATURES, MOST_COLUMNS) - len(columns))
    with surveyed(session, related, source) as survey:
        chooser = Chooser(survey, related, joins.known, target)
        summaries = chooser.summaries(max(1, most))
    related = related.with_summaries(named(related, summaries, [column.name for column in columns]))
    for place in range(len(related.tables)):
        session.notice(_account_of(related, place))
    listed = ", ".join(dict.fromkeys(chooser.overwritten))
    joining = [name for table in related.tables if table.parent is None for name in table.parent_keys]
    unused = [*dict.fromkeys([*joining, *filter(None, [related.as_of])])]
    if not (summaries or options.features) and all(each.name in (*unused, target) for each in columns):
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f"{source} has no column to learn from, and nor have its related tables",
            f"Keys and as_of are no features: {', '.join(map(names.shown, unused))}."
            + (f" These are written later, and so were left out: {listed}." if listed else ""),
            "Add a table of dated events to related.",
        )
    if listed:
        session.notice(f"left out {listed}: a column that is written later no longer shows what was known at as_of")
    return related


def _account_of(related: Related, place: int) -> str:
    table = related.tables[place]
    parent = "the source" if table.parent is None else related.tables[table.parent].label
    pairs = ", ".join(
        of_table if of_table == other else f"{of_table} = {other}"
        for of_table, other in zip(table.keys, table.parent_keys)
    )
    account = f"{table.label}: joined to {parent} on {pairs}" + (f", dated by {table.time}" if table.time else "")
    if table.is_lookup:
        return f"{account}; its columns are read as they are today"
    of_table = [summary for summary in related.summaries if summary.table == place]
    windows = [window_text(seconds) for seconds in sorted({each.seconds for each in of_table if each.seconds})]
    return f"{account}; {len(of_table)} summaries over {', '.join([*windows, 'all time'])}"


def _without(
    options: Options, unused: Sequence[str], columns: Sequence[Column], rows: Relation, related: Related | None
) -> Options:
    """Keep the keys and as_of from being features unless they are named. Naming no summary keeps them all."""
    summaries = {summary.name for summary in (related.summaries if related else [])}
    if options.features is not None:
        chosen = {catalog.pick(columns, name, rows).name for name in options.features}
        if not summaries or chosen & summaries:
            return options
        unused = [column.name for column in columns if column.name not in chosen | summaries]
    return replace(options, features=None, exclude=[*dict.fromkeys([*(options.exclude or []), *unused])])
