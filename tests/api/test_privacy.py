"""A model, its export and the errors of a fit hold no exact value of a single row."""

import base64
import io
import json
import re
import zipfile

import numpy as np
import pytest

from pgkeras.columns.array.spec import Array
from pgkeras.columns.calendar.spec import DAY, Calendar
from pgkeras.columns.number.spec import Number
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.worker.codecs import feature_codec
from pgkeras.engine.survey.spread import Spread
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.profile import histograms, noise, references
from tests.support import fits, in_process

OUTLIER = 987_654_321.125


@pytest.fixture
def random():
    return np.random.default_rng(0)


def copies(stored, values):
    """Those of the stored numbers that equal a row's value, as closely as float32 can tell."""
    return [number for number in stored if np.isclose(number, values, rtol=2e-7, atol=0).any()]


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]


def made_up(features, pool):
    return weighted(features, pool)[0]


def weighted(features, pool):
    encoding = Encoding(features, [Quantity("y")])
    text, weights = in_process.references_for(encoding, pool, lambda inputs: inputs[0].sum(axis=1, keepdims=True))
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, sum(each.width for each in features)), weights


@pytest.mark.parametrize("network", [{}, fits.LINEAR], ids=["default", "own"])
def test_neither_a_model_nor_its_export_has_a_row_s_number(db, random, network):
    pay, bonus, cost = random.lognormal(11, 0.5, (3, 200))
    pay[7], cost[9] = OUTLIER, 3 * OUTLIER
    lone = [123_456.789, *[None] * 99] * 2
    db.run("DROP TABLE IF EXISTS staff")
    rows = zip(pay.tolist(), bonus.tolist(), lone, cost.tolist(), strict=True)
    fits.load(db, "staff", "pay float8, bonus float8, lone float8, cost float8", rows)
    fits.fit(db, "staff", "m", "cost", epochs=1, shards=1, replace=True, **network)

    ((encoding, training),) = db.rows("SELECT encoding, training FROM m")
    del training["profile"]["references"]
    file = zipfile.ZipFile(io.BytesIO(db.value("SELECT madlib_export('m')")))
    texts = [json.dumps([encoding, training]), db.value("SELECT s::text FROM m_summary s")]
    texts += [file.read(name).decode() for name in file.namelist() if name.endswith(".json")]
    assert copies(numbers_in(" ".join(texts)), np.r_[pay, bonus, cost, lone[0]]) == []
    if not network:
        rest, tame = (encoding["features"][0][name]["high"] for name in ("rest", "tame"))
        assert 0.01 < abs(1 - (2 * tame - rest) / OUTLIER) < 0.5


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_mean_and_the_scale_of_a_few_rows_do_not_give_them_away(rows):
    values = [123_456.789, 234_567.891, 345_678.912][:rows]
    spread = Spread([{"moments": [[1, value, 0] for value in values], "points": [[value, 1] for value in values]}])
    for centre, scale in spread.mean_and_scale(), spread.median_and_scale():
        assert copies([centre, centre - scale, centre + scale], values) == []
        assert max(abs(value - centre) / scale for value in values) < 2


def test_the_profile_has_no_number_of_a_row_even_if_the_row_repeats(random):
    for values in random.lognormal(11, 1, 1000), np.repeat(random.lognormal(11, 1, 12), 20):
        (histogram,) = histograms.profile_column(Number("x"), values, None).histograms
        errors = np.abs(random.normal(size=len(values))) * values
        thresholds = noise.learn_noise(np.c_[values, values], np.arange(1), errors).thresholds
        made, weights = weighted([Number("x")], [values])
        assert thresholds and copies([*histogram.cuts, *thresholds, *made[:, 0]], values) == []
        assert weights @ made[:, 0] == pytest.approx(values.mean(), rel=0.1)


@pytest.mark.parametrize("people", [1, 2, 5, 12, 100])
@pytest.mark.parametrize("raw", [False, True])
def test_no_reference_has_the_array_of_a_person_with_many_visits(random, people, raw):
    faces = random.integers(256, size=(people, 64)).astype(np.float32)
    visits = random.permutation(np.repeat(faces, 10, axis=0))
    features = [Array("face", [64], raw=raw), Number("hour")]
    made = made_up(features, [visits, random.normal(size=len(visits))])[:, :64]
    assert np.abs(made[:, None] - faces).mean(axis=2).min() > 20


def test_a_repeated_text_shares_no_terms_with_itself_and_empty_texts_keep_their_share():
    column = np.array(["secret"] * 8 + [*"abcd"] + [""] * 4 + ["secret", "e", "e", ""], object)
    members = references._distinct_members(column, np.split(np.arange(len(column)), 5))
    mixed = ["secret", *"abcde", ""]
    assert [column[rows].tolist() for rows in members] == [mixed, mixed, mixed, [""] * 4, mixed]


def test_a_rounded_moment_keeps_its_weekday_and_its_hour(random):
    moments = np.sort(random.integers(20_000, size=32) * DAY + random.uniform(9, 17, 32) * 3600)
    codec = feature_codec(Calendar("born", has_weekday=True, has_hour=True))
    stand_ins = references._rounded_quantiles(codec, moments, moments)
    assert np.array_equal(stand_ins // 3600 % 168, moments // 3600 % 168)
    assert not any(stand_ins % 3600) and np.mean(stand_ins // DAY == moments // DAY) < 0.5


def test_an_unreadable_text_among_numbers_is_neither_quoted_nor_stored(db):
    db.run("""CREATE TABLE typed AS SELECT mod(i, 2) = 0 AS y, CASE i WHEN 1 THEN 'ask Ms Smith'
                  WHEN 2 THEN '5 Smith' ELSE '$' || i || '.50' END AS x FROM generate_series(1, 60) i""")
    fits.fit(db, "typed", "from_typed", "y", epochs=1, architecture=[])
    assert fits.notices(db, "2 other values taken as missing") and not fits.notices(db, "Smith")
    assert "Smith" not in db.value("SELECT encoding::text FROM from_typed")
