"""Rounded statistics stay near enough to serve, at every magnitude."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgkeras.spec.rounding import DOWN, UP, rounded, rounded_edges, rounded_range

FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        ([21_345.67, 48_210.5, 987_654.32], [20_000, 50_000, 1_000_000]),
        ([0.0, 1.0, 2.0], [0, 1, 2]),
        ([1e15 + 0.25, 1e15 + 30.5], [1e15, 1e15 + 40]),
        ([-3.21e-12, 4.56e-12], [-4e-12, 5e-12]),
        ([987_654.32], [980_000]),
    ],
)
def test_edges_keep_only_the_digits_that_tell_them_apart(values, edges):
    assert rounded_edges(values) == edges


@given(st.lists(FLOATS, min_size=2, max_size=17, unique=True).map(sorted))
def test_rounded_edges_are_finite_and_still_hold_every_value(values):
    low, high = rounded_range(values[0], values[-1])
    for edges in rounded_edges(values), [low, high]:
        assert all(map(math.isfinite, edges))
        assert edges[0] <= values[0] and values[-1] <= edges[-1]


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9))
def test_a_value_moves_by_no_more_than_the_tolerance(value, tolerance):
    low, high = rounded(value, tolerance, DOWN), rounded(value, tolerance, UP)
    assert value - tolerance <= low <= value <= high <= value + tolerance
