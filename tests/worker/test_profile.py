"""The statistics behind explanations, intervals, drift and the fit's warnings, on numbers alone."""

import itertools

import numpy as np
import pytest

from pgkeras.columns.category.spec import Category
from pgkeras.columns.number.spec import Number
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.ranked.spec import Ranked
from pgkeras.columns.worker.codecs import feature_codec
from pgkeras.engine.serving.drift import compare, shifts_of, verdict
from pgkeras.spec.encoding import Encoding
from pgkeras.tasks.supervised.backend.space import Range, draw
from pgkeras.worker.model.shapley import shapley_values
from pgkeras.worker.profile import fit_warnings, histograms, noise, references
from tests.support.in_process import references_for


@pytest.fixture
def random():
    return np.random.default_rng(0)


def by_every_order(answer, row, starts):
    shares = np.zeros(len(row))
    orders = list(itertools.permutations(range(len(row))))
    for order in orders:
        mixed = starts.copy()
        for feature in order:
            before = answer(mixed).mean()
            mixed[:, feature] = row[feature]
            shares[feature] += answer(mixed).mean() - before
    return shares / len(orders)


def explained(answer, row, starts):
    return shapley_values(
        answer, row, starts, np.full(len(starts), 1 / len(starts)), np.arange(len(row)), answer(row[None])[0]
    )[1]


def test_a_few_features_get_their_exact_shapley_values(random):
    def answer(rows):
        return np.tanh(rows[:, 0] * rows[:, 1] * rows[:, 2]) + rows[:, 3] * rows[:, 0] + rows[:, 4] ** 2

    row, starts = random.normal(size=5), random.normal(size=(32, 5))
    assert explained(answer, row, starts) == pytest.approx(by_every_order(answer, row, starts))


def test_many_features_get_them_exactly_for_pairs_and_nearly_otherwise(random):
    def in_pairs(rows):
        return rows[:, 0] * rows[:, 1] + np.sin(rows[:, 2]) * rows[:, 3] + rows[:, 4]

    row, starts = random.normal(size=30), random.normal(size=(32, 30))
    for answer, tolerance in (in_pairs, 1e-9), (lambda rows: np.tanh(rows[:, :5].sum(axis=1)), 0.06):
        expected = np.r_[by_every_order(answer, row[:5], starts[:, :5]), np.zeros(25)]
        assert explained(answer, row, starts) == pytest.approx(expected, abs=tolerance)


def test_references_are_spread_as_the_rows_are_and_none_is_a_row(random):
    rows = random.normal(size=(1000, 1)) + random.normal(size=(1000, 4)) / 2
    encoding = Encoding([Number(name) for name in "abcd"], [Quantity("y")])
    text, weights = references_for(encoding, list(rows.T), lambda inputs: inputs[0].sum(axis=1, keepdims=True))
    made = references.read_references(text, 4)
    assert weights @ made == pytest.approx(rows.mean(axis=0), abs=0.03)
    assert np.cov(made.T, aweights=weights) == pytest.approx(np.cov(rows.T), abs=0.25)
    assert (made[:, None] == rows.astype(np.float32)).sum(axis=2).max() < 3


@pytest.mark.parametrize("features", [5, 30])
def test_a_weight_counts_as_that_many_copies_of_a_reference(random, features):
    def answer(rows):
        return rows[:, 0] * rows[:, 1] + np.sin(rows[:, 2])

    row, starts = random.normal(size=features), random.normal(size=(3, features))
    _, shares = shapley_values(answer, row, starts, np.array([1, 2, 5]) / 8, np.arange(features), answer(row[None])[0])
    assert shares == pytest.approx(explained(answer, row, np.repeat(starts, [1, 2, 5], axis=0)))


def weighted_references(rows, answer):
    encoding = Encoding([Number(f"x{number}") for number in range(rows.shape[1])], [Quantity("y")])
    text, weights = references_for(encoding, list(rows.T), lambda inputs: answer(inputs[0])[:, None])
    return references.read_references(text, rows.shape[1]), references.read_weights(weights, len(weights))


@pytest.mark.parametrize(("numbers", "effect"), [(1, 10), (3, 2), (12, 5), (12, 0.5)])
def test_references_have_rare_flags_as_often_as_the_rows_do(random, numbers, effect):
    rows = np.hstack([random.random((5000, 4)) < [0.004, 0.014, 0.05, 0.4], random.normal(size=(5000, numbers))])
    made, weights = weighted_references(rows, lambda rows: effect * rows[:, :4].sum(axis=1) + rows[:, 4:].sum(axis=1))
    assert weights @ made[:, :4] == pytest.approx(rows[:, :4].mean(axis=0), rel=0.25)


@pytest.mark.parametrize("rate", [0.003, 0.01, 0.3])
def test_the_baseline_of_a_rare_event_is_its_rate(random, rate):
    def chance(rows):
        return 1 / (1 + np.exp(-50 * (rows[:, :2].min(axis=1) - 1 + rate**0.5)))

    rows = random.random((6000, 8))
    made, weights = weighted_references(rows, chance)
    assert weights @ chance(made) == pytest.approx(chance(rows).mean(), rel=0.02)


def test_even_noise_makes_no_steps_and_uneven_noise_is_followed(random):
    rows, positions = random.uniform(size=(3000, 11)), np.arange(10)
    errors = np.abs(random.normal(size=3000))
    assert len(noise.learn_noise(rows, positions, errors).rises) <= 1
    sizes = np.exp(2 * rows[:, 3])
    learnt = noise.noise_of(noise.learn_noise(rows, positions, errors * sizes), rows)
    assert np.corrcoef(np.log(learnt), np.log(sizes))[0, 1] > 0.95


SAMPLES = {
    "normal": lambda random, rows: random.normal(size=rows),
    "mostly ones": lambda random, rows: (random.random(rows) < 0.95).astype(float),
    "counts": lambda random, rows: random.poisson(1, rows).astype(float),
    "gappy": lambda random, rows: np.where(random.random(rows) < 0.3, np.nan, random.exponential(size=rows)),
    "array": lambda random, rows: random.normal(size=(rows, 20)).astype(np.float32),
}


def verdict_on(before, after):
    column = histograms.profile_column(Number("x"), before, None)
    measured = zip(column.histograms, histograms._measures(after), strict=True)
    return verdict([compare(h.counts, histograms._count_numbers(np.array(h.cuts), m)) for h, m in measured], 1)


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_drift_is_quiet_at_every_size_and_speaks_up_at_a_change(random, sample):
    for before, after in itertools.product([40, 300, 3000], repeat=2):
        assert {verdict_on(sample(random, before), sample(random, after)) for _ in range(5)} == {"stable"}
    assert verdict_on(sample(random, 300), 1 - sample(random, 300)) == "drifted"


@pytest.mark.parametrize("as_ids", [False, True], ids=["categories", "ids"])
@pytest.mark.parametrize("values", [60, 250, 2000])
def test_drift_follows_every_one_of_many_values(random, values, as_ids):
    feature = Ranked("c", ids=[*range(0, 2 * values, 2)]) if as_ids else Category("c", [*map(str, range(values))])

    def column(positions):
        return np.where(positions < 0, 1.0 + 2 * random.integers(values - 1, size=len(positions)), 2.0 * positions)

    def rated(positions):
        before, after = (column(each) if as_ids else each for each in (random.integers(values, size=9000), positions))
        histogram = histograms.profile_column(feature, before, None).histograms[-1]
        return verdict(shifts_of(histogram, histograms._count_values(feature_codec(feature), after).tolist()), 1)

    for rows in 100, 3000, 50_000:
        same, chance = random.integers(values, size=rows), random.random(rows)
        assert rated(same) == "stable"
        assert rated(np.where(chance < 0.35, values - 7, same)) == rated(np.where(chance < 0.5, -1, same)) == "drifted"
    if values < 1000:
        assert rated(same // 2 * 2) == "drifted"


def test_held_out_rows_tell_how_many_unseen_categories_to_expect():
    feature = Category("c", ["a", "b", "c"], untrained=[2])
    (histogram,) = histograms.profile_column(feature, np.repeat([0, 1], 400), np.repeat([0, 1, 2, -1], 250)).histograms
    assert histogram.counts[-2] / sum(histogram.counts) == pytest.approx(0.5, abs=0.01)


def test_only_a_column_that_all_but_tells_the_target_gives_it_away(random):
    x, noises = random.normal(size=(2, 500))
    classes = (x > 1).astype(np.int32)
    assert fit_warnings.gives_away(x, classes) and fit_warnings.gives_away(x, np.abs(x) + noises / 1000)
    assert not fit_warnings.gives_away(x + noises / 3, classes) and not fit_warnings.gives_away(x, x + noises / 5)
    assert not fit_warnings.gives_away(np.zeros(500), classes) and not fit_warnings.gives_away(noises, x)


def test_trials_are_all_different_and_share_a_few_networks():
    first = {"units": 64, "learning_rate": 0.02}
    drawn = draw({"units": Range(16, 256), "learning_rate": Range(0.001, 0.1)}, first, 20, seed=0)
    assert drawn[0] == first and len({tuple(each.values()) for each in drawn}) == 20
    assert len({each["units"] for each in drawn}) <= 6
    assert all(16 <= each["units"] <= 256 and 0.001 <= each["learning_rate"] <= 0.1 for each in drawn)
