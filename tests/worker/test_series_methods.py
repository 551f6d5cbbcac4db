"""The arithmetic of a forecaster's methods, with no server and no network. Each row of an array is one series."""

from dataclasses import replace

import numpy as np
import pytest

from pgkeras.tasks.forecast.backend.estimates import seasons_of
from pgkeras.tasks.forecast.spec.clock import DAY, TIME, Clock
from pgkeras.tasks.forecast.spec.events import Event
from pgkeras.tasks.forecast.spec.forecast import METHOD_VERSION, Forecast, Known
from pgkeras.tasks.forecast.spec.messages import ValueSurvey
from pgkeras.tasks.forecast.spec.month_days import MonthDays
from pgkeras.tasks.forecast.worker import intermittent, running_totals, unrecorded_zeros
from pgkeras.tasks.forecast.worker.adjustments import Adjusted
from pgkeras.tasks.forecast.worker.methods import Methods
from pgkeras.tasks.forecast.worker.outliers import clipped
from pgkeras.tasks.forecast.worker.panel import Panel
from pgkeras.tasks.forecast.worker.survey import _yearly_misfits

DAILY = Forecast("y", "t", "date", [], 14, clock=Clock(TIME, DAY), seasons=[7], method_version=METHOD_VERSION)
WEEK = np.array([1.0, 1.1, 1.2, 1.1, 1.4, 0.7, 0.5])
FIRST_DAY = np.datetime64("2000-01-01")
SMOOTHING = [0, 0.9, 0.1]


def weekly(steps, series=20, noise=0.05, seed=0):
    return 100 * np.resize(WEEK, steps) * np.random.default_rng(seed).normal(1, noise, (series, steps))


def panel_of(values, signals=None, horizon=14):
    """The last `horizon` values are held out, and the first is on FIRST_DAY."""
    values = np.array(values, float, ndmin=2)
    signals = np.empty((*values.shape, 0)) if signals is None else np.atleast_3d(signals)
    past, future = np.hsplit(values, [-horizon])
    count, origin = len(values), np.full(len(values), past.shape[1])
    last_times, signals = (origin - 1) * DAY, signals.astype(np.float32)
    return Panel(np.arange(count), past, future, signals, np.ones(count), origin, past != past, last_times)


def predicted(values, signals=None, **settings):
    forecast = replace(DAILY, **settings)
    return Methods(forecast, None, panel_of(values, signals, forecast.horizon)).blended(SMOOTHING)


def errors(found, values):
    """Return each series' absolute error as a share of its true total."""
    truth = values[:, -found.mean.shape[1] :]
    return np.abs(found.mean - truth).sum(axis=1) / truth.sum(axis=1)


@pytest.mark.parametrize("chance", [0.03, 0.15, 0.4, 0.65])
def test_the_means_of_intermittent_series_add_up_and_their_medians_need_not(chance):
    random = np.random.default_rng(1)
    values = (random.random((300, 214)) < chance) * random.integers(1, 6, (300, 214))
    found = predicted(values)
    assert found.mean.mean() == pytest.approx(3 * chance, rel=0.06)
    assert (found.median == 0).mean() == pytest.approx(float(chance < 0.5), abs=0.15)


def test_an_item_that_has_stopped_selling_fades_and_a_slow_one_does_not():
    values = np.zeros((2, 314))
    values[0, :200:3], values[1, 5:260:50] = 2, 2
    stopped, slow = predicted(values, seasons=[]).mean[:, 0]
    assert stopped < 0.01 and slow == pytest.approx(2 / 50, rel=0.5)


def test_a_steady_seller_that_has_stopped_fades_unless_it_has_paused_as_long_before():
    values = np.random.default_rng(9).poisson(5, (40, 364)).astype(float)
    values[:, 305:] = 0
    assert predicted(values).mean.sum(axis=1).max() < 0.5
    values[:, 100:150] = 0
    assert not intermittent.has_record_pause(values[:, :-14]).any()


def test_one_day_without_a_sale_is_no_stop():
    values = np.random.default_rng(9).poisson(5, (40, 364)).astype(float)
    values[:, -15] = 0
    assert predicted(values).mean.mean() == pytest.approx(5, rel=0.06)


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_a_partial_last_period_does_not_lower_the_forecast(share):
    flat = np.random.default_rng(10).normal(500, 20, (20, 134))
    for values, seasons in (weekly(134), [7]), (flat, []), (flat + 2 * np.arange(134), []), (0 * flat + 500, []):
        whole = predicted(values, seasons=seasons).mean
        values[:, -15] *= share
        assert predicted(values, seasons=seasons).mean == pytest.approx(whole, rel=0.04)


def test_a_last_fall_counts_in_a_series_whose_changes_last():
    random = np.random.default_rng(11)
    balances = 1000 + np.cumsum(random.normal(0, 10, (20, 134)), axis=1)
    prices = 1000 + 100 * np.cumsum(random.choice([-1, 0, 1], (20, 134), p=[0.03, 0.94, 0.03]), axis=1)
    for values in balances, prices.astype(float):
        values[:, -15:] = values[:, -16:-15] / 2
        kept = Adjusted(replace(DAILY, seasons=[]), panel_of(values)).panel.past[:, -1] == values[:, -15]
        assert kept.mean() >= 0.9


def test_a_series_keeps_a_clear_peak_that_the_others_lack_and_noise_gets_none():
    dates = FIRST_DAY + np.arange(314)
    is_first = dates == dates.astype("M8[M]")
    values = np.random.default_rng(12).poisson(30, (40, 314)).astype(float)
    values[0, is_first] += 60
    found = predicted(values, events=[Event(month_day=MonthDays([1]), mean=0.01, spread=0.02)]).mean
    peak, *others = found[:, is_first[-14:]][:, 0] / np.median(found, axis=1)
    assert peak == pytest.approx(3, rel=0.15) and others == pytest.approx(np.ones(39), rel=0.12)


def test_two_years_show_a_yearly_wave_and_a_walk_or_a_shift_does_not():
    random, steps = np.random.default_rng(14), np.arange(740)
    noise = random.normal(size=(30, 740))
    waves = 9 * np.sin(2 * np.pi * steps / 365.25 + random.uniform(0, 7, (30, 1))) + 3 * noise
    others = np.vstack([noise, noise.cumsum(axis=1), noise + steps, noise + 20 * (steps > 370)])
    for values, expected in (waves, [365]), (others, []):
        for misfit in _yearly_misfits(values, 365, 7).tolist():
            survey = ValueSurvey(740, 0, 740, [], [], yearly_misfits=[misfit])
            assert seasons_of(DAILY.clock, [survey]) == expected


def kinds_of_gaps():
    """Return rows of sales that omit their zeros, and rows of other values that have gaps."""
    random, shape = np.random.default_rng(13), (30, 314)
    walk = np.cumsum(random.normal(size=shape), axis=1)
    sales = {
        "single units": random.random(shape) < 0.1,
        "a few units": random.poisson(1.2, shape),
        "a handful at a time": (random.random(shape) < 0.5) * random.integers(5, 8, shape),
        "packs": 12 * random.poisson(0.5, shape),
        "revenue at one price": 7.49 * random.poisson(0.15, shape),
        "revenue at many prices": random.poisson(0.6, shape) * random.lognormal(4, 0.6, shape).round(2),
        "rare invoices": (random.random(shape) < 0.05) * random.uniform(100, 5000, shape),
    }
    readings = {
        "a noisy sensor": random.normal(20, 2, shape),
        "whole degrees": np.round(14 + 8 * np.sin(np.arange(314) / 50) + random.normal(0, 1, shape)),
        "noisy whole degrees": np.round(random.normal(13, 2.5, shape)),
        "a skewed sensor": np.exp(walk / 8),
        "a price": 4.99 + np.round(walk / 10) / 2,
        "a fixed whole price": np.full(shape, 5),
        "a balance": 5000 + 100 * walk,
        "large counts": random.poisson(300, shape),
    }
    others = {
        f"{name}, {share:.0%} missing": values * (random.random(shape) > share)
        for name, values in readings.items()
        for share in (0.2, 0.6)
    }
    for name, (level, noise) in {"a rough sensor": (20, 4.5), "air pressure": (1013, 0.3)}.items():
        for share in (0.6, 0.8, 0.88):
            values = random.normal(level, noise, shape).round(1)
            others[f"{name}, {share:.0%} missing"] = values * (random.random(shape) > share)
    steps, counts = np.arange(314), 1 + random.poisson(1, shape)
    others["an outage"] = counts * (abs(steps - 150) > 80)
    others["a late start"] = counts * (steps > 250)
    others["two days a week"] = counts * (steps % 7 < 2)
    return sales, others


def test_gaps_are_doubtful_among_sales_and_not_among_readings():
    for kinds, expected in zip(kinds_of_gaps(), (1, 0), strict=True):
        found = {
            name: (unrecorded_zeros.doubts(panel_of(np.where(values, values, np.nan)), [7]).missing > 0).mean()
            for name, values in kinds.items()
        }
        assert found == pytest.approx(dict.fromkeys(kinds, expected), abs=0.1 * expected)


def test_the_median_of_skewed_values_lies_under_their_mean():
    found = predicted(np.random.default_rng(2).lognormal(0, 1, (1000, 134)), seasons=[])
    assert found.mean.mean() == pytest.approx(np.exp(0.5), rel=0.05) and found.median.mean() < 1.25
    found = predicted(weekly(134))
    assert found.median == pytest.approx(found.mean, rel=0.01)


@pytest.mark.parametrize("age", [2, 3, 5, 10, 20])
@pytest.mark.parametrize(("factor", "amount"), [(2, 0), (0.4, 0), (1, 900)])
def test_a_recent_level_shift_is_followed(age, factor, amount):
    values = weekly(150 + age + 14)
    values[:, 150:] = values[:, 150:] * factor + amount
    assert np.median(errors(predicted(values), values)) < 0.08


def test_one_odd_value_a_trend_and_noise_are_no_level_shift():
    spike, steps = weekly(214), np.arange(214)
    spike[:, 199] *= 3
    noisy = np.random.default_rng(3).lognormal(0, 0.5, (200, 214))
    sparse = np.random.default_rng(3).poisson(0.1, (200, 214))
    sparse[:, 198:200] = 3
    climb = weekly(214, noise=0.01) * np.interp(steps, [170, 178], [1, 1.5])
    for values in sparse, climb, spike, weekly(214) * (1 + steps / 30), weekly(214) * 1.04**steps, noisy:
        panel = panel_of(values)
        assert (Adjusted(DAILY, panel).panel.past == panel.past).all()


def test_a_burst_fades_as_earlier_ones_did_and_a_random_walk_stays_where_it_is():
    random = np.random.default_rng(8)
    bursts = 100 + 150 * (np.arange(314) % 37 < 4) + random.normal(0, 20, (20, 314))
    assert predicted(bursts, seasons=[]).mean[:, 7:].mean() < 175
    walks = 1000 + np.cumsum(random.normal(0, 5, (200, 314)), axis=1)
    assert (
        errors(predicted(walks, seasons=[]), walks).mean()
        < 1.05 * np.abs(walks[:, -14:] / walks[:, -15:-14] - 1).mean()
    )


def test_a_rise_like_earlier_ones_that_passed_is_no_level_shift():
    values = weekly(214)
    values[:, 197:200] *= 2
    assert (Adjusted(DAILY, panel_of(values)).panel.past[:, 0] > 1.3 * values[:, 0]).mean() > 0.8
    values[:, 57:60] *= 2
    assert (Adjusted(DAILY, panel_of(values)).panel.past[:, 0] == values[:, 0]).all()


@pytest.mark.parametrize(
    ("known", "sign"), [(Known("open", ["false"]), 1), (Known("open", ["true"]), 0), (Known("open"), 0)], ids=repr
)
def test_closed_steps_are_zero_however_they_are_marked(known, sign):
    is_closed = np.tile(np.arange(134) % 11 == 3, (20, 1))
    values = weekly(134) * ~is_closed
    found = predicted(values, is_closed == sign, known=[known])
    for each in found.mean, found.median, *found.bounds(DAILY, 0.95):
        assert ((each == 0) == is_closed[:, -14:]).all()
    assert errors(found, values).max() < 0.08


def test_a_quiet_day_and_a_zero_by_chance_are_no_closure():
    is_marked = np.arange(134) % 40 == 5
    values = np.vstack([weekly(134, 1) * np.where(is_marked, 0.2, 1), (np.arange(134) % 3 == 1) * ~is_marked])
    values[1, :120][is_marked[:120]] = 0
    panel = panel_of(values, np.tile(is_marked, (2, 1)))
    assert (Adjusted(replace(DAILY, known=[Known("holiday", ["true"])]), panel).factors == 1).all()


def test_a_series_that_was_never_closed_closes_as_the_others_did():
    is_closed = (np.arange(134) == 125)[None]
    found = predicted(weekly(134, 1), is_closed, known=[Known("open", ["false"])], closures=[1])
    assert ((found.mean == 0) == is_closed[:, -14:]).all()


def test_a_series_keeps_its_level_through_a_long_closure():
    is_closed = ((np.arange(414) >= 200) & (np.arange(414) < 400))[None]
    found = predicted(weekly(414, 1) * ~is_closed, is_closed, known=[Known("open", ["false"])])
    assert found.mean.mean() == pytest.approx(100, rel=0.5)


@pytest.mark.parametrize(
    "curve", [lambda x: 150 * np.abs(x - 0.4), lambda x: 200 * np.maximum(x - 0.7, 0), lambda x: 60 * x], ids="VJ/"
)
def test_a_number_may_have_a_curved_effect(curve):
    random = np.random.default_rng(4)
    signals = random.random((10, 264))
    values = 100 + curve(signals) + random.normal(0, 2, signals.shape)
    assert errors(predicted(values, signals, known=[Known("x")], seasons=[]), values).max() < 0.03


def test_a_number_with_no_effect_does_no_harm():
    values, signals = weekly(114, noise=0.2), np.random.default_rng(5).random((20, 114))
    assert (
        errors(predicted(values, signals, known=[Known("x")]), values).mean()
        < 1.03 * errors(predicted(values), values).mean()
    )


@pytest.mark.parametrize(("factor", "date"), [(60, "02-14"), (3, "03-08"), (0, "12-25")])
def test_a_peak_on_one_date_of_every_year_comes_again(factor, date):
    steps = (np.datetime64(f"2002-{date}") - FIRST_DAY).astype(int) + 5
    is_peak = np.char.endswith((FIRST_DAY + np.arange(steps)).astype(str), date)
    values = weekly(steps, 5) * np.where(is_peak, factor, 1)
    assert not clipped(values[:, :-14], DAILY.year)[1].any()
    assert predicted(values).mean == pytest.approx(values[:, -14:], rel=0.25)


def test_peaks_on_different_dates_are_outliers_and_do_not_come_again():
    values = weekly(780, 5)
    values[:, [44, 400]] *= 60
    assert clipped(values, DAILY.year)[1].sum() == 10
    sparse = np.random.default_rng(6).random((100, 780)) < 0.05
    for each in values, sparse:
        adjusted = Adjusted(DAILY, panel_of(each))
        assert (adjusted.panel.past != each[:, :-14]).any(axis=1).mean() < 0.05


def test_a_running_total_and_its_bounds_never_fall():
    values = np.cumsum(np.round(weekly(134, noise=0.2)) * (np.arange(134) % 7 < 5), axis=1)
    values[:, 50:53] = np.nan
    found, last = predicted(values), values[:, -15:-14]
    for each in found.mean, found.median, *found.bounds(DAILY, 0.99):
        assert (np.diff(np.hstack([last, each])) >= 0).all()
    assert found.mean[:, -1:] - last == pytest.approx(200 * WEEK[:5].sum(), rel=0.2)


def test_a_series_that_has_fallen_or_has_seldom_risen_is_no_running_total():
    rising = np.arange(60.0)
    values = np.array([rising, np.where(rising == 30, 28, rising), rising // 25, np.where(rising < 50, np.nan, rising)])
    assert running_totals.is_running_total(values, False).tolist() == [True, False, False, False]
    assert running_totals.is_running_total(values, True).tolist() == [True, False, True, True]


def test_a_gain_during_a_gap_is_spread_over_it():
    found = running_totals.increments(np.array([[np.nan, 1, 2, np.nan, np.nan, 8]]))
    np.testing.assert_array_equal(found, [[np.nan, np.nan, 1, 2, 2, 2]])


def test_each_kind_of_series_has_the_same_bits_alone_as_among_others():
    random, values = np.random.default_rng(7), weekly(814, 5)
    signals = np.stack([random.random((5, 814)), random.random((5, 814)) < 0.1], axis=2)
    values[0] = random.poisson(0.2, 814)
    values[1, -20:] *= 3
    values[2] = np.cumsum(values[2])
    values[3] *= 1 - signals[3, :, 1]
    values[4, [75, 440]] *= 9
    known = [Known("x"), Known("open", ["false"])]
    together = predicted(values, signals, known=known)
    for row in range(5):
        alone = predicted(values[row : row + 1], signals[row : row + 1], known=known)
        assert all((one[0] == many[row]).all() for one, many in zip(alone, together, strict=True))
