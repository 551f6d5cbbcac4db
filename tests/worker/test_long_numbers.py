"""A category that is a number keeps the digits that a float would lose."""

import pytest

from pgkeras.columns.category.spec import Category
from pgkeras.columns.spec import UNKNOWN
from pgkeras.columns.worker.codecs import feature_codec
from pgkeras.worker.data.json_rows import RowReader

KEYS = ["89014103211118510720", "89014103211118510721", "1", "1.000000000000000000000000000001", "1e+23", "0.1"]


@pytest.mark.parametrize(
    ("number", "position"),
    [*zip(KEYS, range(len(KEYS)), strict=True), ("1.0", 2), ("0.10", 5), ("89014103211118510722", UNKNOWN)],
)
def test_a_row_finds_its_own_category(number, position):
    reader = RowReader([feature_codec(Category("key", KEYS))])
    assert reader.read(f'{{"other": 1.5, "key": {number}}}'.encode()) == [position]
