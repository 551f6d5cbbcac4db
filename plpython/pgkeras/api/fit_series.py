"""madlib_fit_series."""

from __future__ import annotations

import math
import time
from dataclasses import asdict, replace
from typing import Any

from pgkeras import requests
from pgkeras.api import history
from pgkeras.tasks.forecast.backend import applying
from pgkeras.tasks.forecast.backend import plan
from pgkeras.tasks.forecast.backend import steps
from pgkeras.tasks.forecast.backend import surveying
from pgkeras.tasks.forecast.backend import wording
from pgkeras.tasks.forecast.backend.columns import first_forecast
from pgkeras.tasks.forecast.backend.options import Options
from pgkeras.tasks.forecast.backend.surveying import Extent
from pgkeras.tasks.forecast.backend.trainer import Trained, Trainer
from pgkeras.db import names, store
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.driver.progress import watched
from pgkeras.engine.packing.pack import packed_table
from pgkeras.tasks.forecast.backend.packing import BUFFER_BYTES, dealt_series, series_records
from pgkeras.entry import entry

_EXISTS_HINT = "Pass replace := true to overwrite the model."
_ZONES_OF_ABBREVIATIONS = {
    "CET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "MET": "Europe/Brussels",
    "WET": "Europe/Lisbon",
    **dict.fromkeys(["Etc/UTC", "GMT", "Etc/GMT"], "UTC"),
}
"""As a TimeZone, the first four have summer time. After AT TIME ZONE they do not."""


@entry
def fit_series(session: Session, **arguments: Any) -> Row:
    started = time.monotonic()
    options = requests.apply(Options, **arguments)
    source = names.existing(session, options.source)
    table = store.claim(session, options.model, bool(options.replace), ["_summary", "_state"], _EXISTS_HINT)
    seed, zone = options.seed or 0, session.value("SELECT current_setting('TimeZone')")
    zone = _ZONES_OF_ABBREVIATIONS.get(zone, zone)

    with watched(session), cluster_job(session) as cluster:
        forecast, rows = first_forecast(session, options, source)
        stated = None if options.step is None else steps.stated_clock(session, options.step, forecast.time_type)
        forecast = replace(forecast, seasons=None if options.seasons is None else sorted(set(options.seasons)))
        shards = options.shards or plan.default_shards(rows)
        cluster.open(shards, import_keras=plan.is_enough(rows, forecast.horizon))  # They import it meanwhile.
        with packed_table(session, shards) as packed:
            records = series_records(session, forecast, source, zone if forecast.time_type == "timestamptz" else None)
            buffers = math.ceil(rows * forecast.row_bytes / shards / BUFFER_BYTES) if forecast.series else 1
            packed.add_buffers(dealt_series(session, records, shards, buffers, seed))
            forecast, extent = surveying.settled(cluster, packed, forecast, zone, stated)
            session.notice(wording.findings(forecast, extent))
            if extent.gaps:
                session.notice(wording.gaps(extent))
            if extent.wild:
                session.notice(wording.wild(extent))
            chosen = plan.make_plan(forecast, extent, shards, options.epochs)
            trained = Trainer(cluster, packed, chosen, seed).train(forecast, stops_early=options.epochs is None)

        _note_blend(session, trained, extent)
        result = _result(table, trained, extent, time.monotonic() - started)
        store.clear(session, table)
        store.add(session, table, trained.model, trained.weights)
        used = {**asdict(options), "seed": seed, "shards": shards}
        history.write_summary(session, table, str(source), forecast.name, result, used, trained.history)
    return result


def _note_blend(session: Session, trained: Trained, extent: Extent) -> None:
    blend = wording.blend(trained.model.encoding.settled_forecast())
    if trained.history:
        session.notice(f"the forecast is {blend}, as the ends of the series favoured")
    else:
        values = "1 value is" if extent.steps == 1 else f"{extent.steps} values are"
        session.notice(f"{values} too few to train a network, so the forecast is {blend}")


def _result(table: names.Table, trained: Trained, extent: Extent, seconds: float) -> Row:
    forecast, metrics = trained.model.encoding.settled_forecast(), applying.metrics(trained.validation)
    del metrics["coverage"]  # The intervals were calibrated on those very values.
    return {
        "model": str(table),
        "task": forecast.TASK,
        "features": [column.name for column in forecast.known],
        "series": extent.series,
        "step": str(forecast.clock),
        "seasons": forecast.seasons,
        "horizon": forecast.horizon,
        "blend": dict(zip(("network", "smoothing", "seasonal_naive"), forecast.blend)),
        "rows": extent.rows,
        "validation_rows": int(trained.validation.counts.get("mae", 0)),
        "epochs": trained.model.training.epochs,
        "best_epoch": trained.best_epoch,
        "metrics": trained.metrics,
        "validation_metrics": metrics if trained.validation.series else None,
        "seconds": round(seconds, 3),
    }
