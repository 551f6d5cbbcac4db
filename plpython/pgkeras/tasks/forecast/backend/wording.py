"""What a forecaster found and is, in words: for its NOTICEs and for madlib_describe."""

from __future__ import annotations

from pgkeras.columns.spec import listed
from pgkeras.db.models import Model
from pgkeras.db.session import Row
from pgkeras.tasks.forecast.backend.surveying import Extent
from pgkeras.tasks.forecast.spec.encoding import forecast_of
from pgkeras.tasks.forecast.spec.forecast import METHODS, Forecast, Known
from pgkeras.tasks.forecast.spec.network import dense_shapes


def overview(forecast: Forecast, extent: Extent) -> str:
    series = f"{extent.series} series of up to {_counted(extent.longest, 'step')}"
    ahead = _counted(forecast.horizon, "step")
    return f'forecasting "{forecast.name}" {ahead} ahead for {series}; {_calendar(forecast)}'


def gaps(extent: Extent) -> str:
    share = extent.gaps / (extent.steps + extent.gaps)
    if extent.gaps == 1:
        return "1 step has no value, and counts as a gap; if it means zero, pass fill := 'zero'"
    return f"{extent.gaps} steps have no value ({share:.1%}), and count as gaps; if they mean zero, pass fill := 'zero'"


def skipped_values(extent: Extent) -> str:
    return f"skipped {_counted(extent.closed, 'value')} at times that are nearly always closed; to keep them, pass step"


def outliers(extent: Extent) -> str:
    return (
        f"found {_counted(extent.outliers, 'outlier')}, as in {extent.outlier_series}; "
        "such a value counts as the nearest of its series' others"
    )


def blend(forecast: Forecast) -> str:
    return ", ".join(f"{share:.0%} {method}" for method, share in zip(METHODS, forecast.blend) if share)


def outcome(forecast: Forecast, extent: Extent, has_network: bool) -> str:
    if has_network:
        return f"the forecast is {blend(forecast)}, as the ends of the series favoured"
    values = "1 value is" if extent.steps == 1 else f"{extent.steps} values are"
    return f"{values} too few to train a network, so the forecast is {blend(forecast)}"


def described_forecaster(model: Model) -> list[Row]:
    """Return the rows of madlib_describe."""
    forecast = forecast_of(model.encoding)
    time = {"part": "time", "name": forecast.time_column, "type": forecast.time_type, "details": _calendar(forecast)}
    keys = [{"part": "series", "name": name, "type": "key"} for name in forecast.series]
    layers = [
        {"part": "layer", "name": name, "type": "Dense", "shape": f"[{units}]", "weights": (inputs + 1) * units}
        for name, (inputs, units) in dense_shapes(forecast).items()
        if model.training.epochs
    ]
    parts: list[Row] = [time, *map(_described_feature, forecast.known), _described_target(forecast)]
    for reading in forecast.readings:
        for part in parts:
            if part["name"] == reading.name:
                part["details"] = "; ".join(filter(None, [reading.details, part["details"]]))
    return [*keys, *parts[:-1], *layers, parts[-1]]


def _described_target(forecast: Forecast) -> Row:
    facts = [blend(forecast), "missing steps are " + ("zeros" if forecast.zero_fill else "gaps")]
    details = "; ".join(facts + ["never negative"] * forecast.never_negative + ["never falls"] * forecast.never_falls)
    shape = f"[{forecast.horizon}]"
    return {"part": "target", "name": forecast.name, "type": forecast.KIND, "shape": shape, "details": details}


def _described_feature(known: Known) -> Row:
    how = "by its relative changes" if known.logarithm else None
    return {
        "part": "feature",
        "name": known.name,
        "type": "number" if known.categories is None else "category",
        "shape": f"[{known.signals}]",
        "details": how if known.categories is None else listed(known.categories),
    }


def _calendar(forecast: Forecast) -> str:
    clock, seasons = forecast.clock, forecast.seasons or []
    zone = f" in {clock.zone}" if clock and clock.zone else ""
    lengths = " and ".join(map(str, seasons))
    found = {0: "no season", 1: f"a season of {lengths} steps"}.get(len(seasons), f"seasons of {lengths} steps")
    effects = [str(event) for event in forecast.events or [] if event.month_day]
    effects += [f"the holidays of {forecast.holidays.place}"] if forecast.holidays else []
    return f"a step of {clock}{zone}, and {found}" + (f"; it allows for {'; '.join(effects)}" if effects else "")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
