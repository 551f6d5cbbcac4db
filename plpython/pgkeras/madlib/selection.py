"""load_model_selection_table, generate_model_configs, and reading the tables that they write."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import catalog, names, ownership, tables
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Destination, Relation, Table
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.survey.targets import plural
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import architectures, outputs
from pgkeras.madlib.outputs import OutputRow
from pgkeras.madlib.training import check_recipes, function_table_name, require_positive
from pgkeras.spec import params
from pgkeras.spec.grids import Configuration, Space, check_size
from pgkeras.spec.params import invalid

_COLUMNS = {"mst_key": "serial", "model_id": "integer", "compile_params": "varchar", "fit_params": "varchar"}
_DRAWS_PER_CONFIGURATION = 20


@entry
def load(
    session: Session,
    model_arch_table: str | None,
    selection_table: str | None,
    model_ids: list[int | None] | None,
    compile_list: list[str | None] | None,
    fit_list: list[str | None] | None,
    object_table: str | None,
) -> None:
    ids = architectures.require_ids(session, architectures.architecture_table(session, model_arch_table), model_ids)
    table = outputs.new_table(session, selection_table, "_summary")
    configurations = _every_combination(
        ids, _distinct(compile_list, "compile_params"), _distinct(fit_list, "fit_params")
    )
    functions = function_table_name(session, object_table)
    _check(session, configurations, functions)
    _create(session, table)
    write_summary(session, table, model_arch_table, functions)
    _append(session, table, configurations, 1)


@entry
def generate(
    session: Session,
    model_arch_table: str | None,
    selection_table: str | None,
    model_ids: list[int | None] | None,
    compile_grid: str | None,
    fit_grid: str | None,
    search_type: str | None,
    num_configs: int | None,
    random_state: int | None,
    object_table: str | None,
) -> None:
    library = architectures.architecture_table(session, model_arch_table)
    space = Space(architectures.require_ids(session, library, model_ids), compile_grid, fit_grid)
    found = names.look_up(session, selection_table, "output")
    table = found or outputs.new_table(session, selection_table, "_summary")
    before = _configurations(session, found) if found else {}
    functions = _shared_function_table(session, table, library, function_table_name(session, object_table))

    kind = (search_type or "grid").lower()
    present = set(before.values())
    if "grid".startswith(kind):
        if (num_configs, random_state) != (None, None):
            raise invalid("num_configs and random_state", "NULL for a grid search")
        combinations = space.combinations()
        wanted = len(combinations)
        new = [each for each in dict.fromkeys(combinations) if each not in present]
    elif "random".startswith(kind):
        wanted = require_positive("num_configs of a random search", num_configs)
        new = _draw_new(session, space, wanted, present, random_state or 0)
    else:
        raise invalid("search_type", "'grid' or 'random'")
    if len(new) < wanted:
        session.notice(
            f"added {plural(len(new), 'configuration')} instead of {wanted}, since the rest would be repeats"
        )
    _check(session, new, functions)
    if not found:
        _create(session, table)
    write_summary(session, table, model_arch_table, functions)
    if new:
        _append(session, table, new, max(before, default=0) + 1)


def read(session: Session, name: str | None) -> tuple[dict[int, Configuration], Row]:
    """Return the configurations by mst_key, and the summary's model_arch_table and object_table."""
    table = names.existing(session, name)
    configurations, summary = _configurations(session, table), _summary(session, table)
    if not configurations:
        raise errors.empty_table(table)
    if summary is None:
        message = f"table '{table.sibling('_summary')}' does not exist, or is empty"
        raise PgKerasError(errors.UNDEFINED_TABLE, message, hint="It needs one row, with the column model_arch_table.")
    return configurations, summary


def write_summary(session: Session, table: Table, model_arch_table: str | None, functions: str | None) -> None:
    summary = OutputRow().add("varchar", model_arch_table=model_arch_table, object_table=functions)
    destination = Destination(table.schema, f"{table.name}_summary", replace=isinstance(table, Relation))
    outputs.rewrite(session, destination, ownership.SELECTION_SUMMARY, [summary])


def as_row(key: int, configuration: Configuration, text_type: str) -> OutputRow:
    row = OutputRow().add("integer", mst_key=key, model_id=configuration.model_id)
    return row.add(text_type, compile_params=configuration.compile_params, fit_params=configuration.fit_params)


def _distinct(texts: Sequence[str | None] | None, what: str) -> list[str]:
    if not texts or not all(text is None or isinstance(text, str) for text in texts):
        raise invalid(f"{what}_list", "a flat array that is not empty")
    first_spellings: dict[object, str] = {}
    for text in texts:
        first_spellings.setdefault(params.canonical(text, what), text or "")
    return list(first_spellings.values())


def _every_combination(
    model_ids: Sequence[int], compile_texts: Sequence[str], fit_texts: Sequence[str]
) -> list[Configuration]:
    characters = sum(map(len, compile_texts)) * len(fit_texts) + sum(map(len, fit_texts)) * len(compile_texts)
    check_size(len(model_ids) * len(compile_texts) * len(fit_texts), len(model_ids) * characters)
    return [Configuration(*choice) for choice in itertools.product(model_ids, compile_texts, fit_texts)]


def _draw_new(
    session: Session, space: Space, wanted: int, present: set[Configuration], seed: int
) -> list[Configuration]:
    """Draw new configurations. There are fewer than `wanted` if the space runs out."""
    space.check_count(wanted)
    generator = random.Random(f"{seed} {len(present)}")  # Appending again must draw other settings.
    new: dict[Configuration, None] = {}
    for _ in range(wanted * _DRAWS_PER_CONFIGURATION):
        session.check_interrupts()
        if (drawn := space.draw(generator)) not in present:
            new[drawn] = None
        if len(new) == wanted:
            break
    return list(new)


def _check(session: Session, configurations: Sequence[Configuration], functions: str | None) -> None:
    recipes = []
    for each in configurations:
        session.check_interrupts()
        recipes.append(params.read_recipe(each.compile_params, each.fit_params, functions))
    with cluster_job(session) as cluster:
        check_recipes(cluster, recipes)


def _create(session: Session, table: Table) -> None:
    tables.create(session, table, _COLUMNS, dialect(session).distribution("model_id"))
    tables.add_constraint(session, table, "UNIQUE (model_id, compile_params, fit_params)")


def _append(session: Session, table: Table, configurations: Sequence[Configuration], first_key: int) -> None:
    outputs.append(session, table, [as_row(key, each, "varchar") for key, each in enumerate(configurations, first_key)])
    outputs.advance_serial(session, table, "mst_key", first_key + len(configurations) - 1)


def _configurations(session: Session, table: Relation) -> dict[int, Configuration]:
    columns = catalog.columns(session, table)
    listed = ", ".join(catalog.pick(columns, name, table).sql for name in _COLUMNS)
    size = f"SELECT count(*), coalesce(sum(length(concat(compile_params, fit_params))), 0) AS total FROM {table.sql}"
    check_size(*session.rows(size)[0].values())
    rows = session.rows(f"SELECT {listed} FROM {table.sql} ORDER BY mst_key")
    found = {
        row["mst_key"]: Configuration(row["model_id"], row["compile_params"] or "", row["fit_params"] or "")
        for row in rows
    }
    if len(found) < len(rows) or None in found:
        raise invalid(f"mst_key in {table}", "unique and not NULL")
    return found


def _summary(session: Session, table: Table) -> Row | None:
    """Read the summary of a selection table. A summary that was made by hand may lack object_table."""
    summary = names.find(session, table.sibling("_summary"))
    if summary is None:
        return None
    catalog.pick(catalog.columns(session, summary), "model_arch_table", summary)
    rows = session.rows(f"SELECT * FROM {summary.sql} LIMIT 1")
    return {name: rows[0].get(name) for name in ("model_arch_table", "object_table")} if rows else None


def _shared_function_table(session: Session, table: Table, library: Relation, functions: str | None) -> str | None:
    """Return the object table, which all the rows of a selection table must share.

    They must share the architecture table too.
    """
    summary = _summary(session, table)
    if summary is None:
        return functions
    if names.look_up(session, summary["model_arch_table"]) != library:
        raise invalid("model_arch_table", f"'{summary['model_arch_table']}' to append to {table}")
    earlier = function_table_name(session, summary["object_table"])
    if functions and earlier and functions != earlier:
        raise invalid("object_table", f"'{earlier}' to append to {table}")
    return functions or earlier
