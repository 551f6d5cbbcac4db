"""Frames, buffers, JSON rows and stored JSON: what was written is read back, and anything else is a clean error."""

import io
import json
import math
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgkeras.columns.array.spec import Array
from pgkeras.columns.category.spec import Category
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.number.spec import Number
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.spec import NULL_NUMBER
from pgkeras.columns.vector.spec import Vector
from pgkeras.db.models import Training
from pgkeras.db.names import identifier, split_name
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, frame_pieces, read_frame
from pgkeras.spec import serialiser
from pgkeras.spec.calls import Call
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.json_rows import RowReader
from pgkeras.worker.data.vectorizer import Vectorizer

FINITE = st.floats(allow_nan=False, allow_infinity=False)
SINGLE = st.floats(allow_nan=False, allow_infinity=False, width=32)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | FINITE | st.text(max_size=8)
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3), max_leaves=6
)
AWKWARD = st.sampled_from(
    [10**400, math.nan, "\0", "\ud800", "NaN", "2024-13-01", "9999999-01-01", "[", [[1], 2], [{}, 1]]
)

ENCODING = Encoding(
    [
        Number("n", 1.0, 2.0, flagged=True),
        Number("t", reading="time"),
        Category("c", [None, "a"], has_other=True),
        Category("b", ["false", "true"], reading="boolean"),
        Array("a", [2]),
    ],
    [Classes("y", ["no", "yes"])],
)
VECTORIZER = Vectorizer(ENCODING)
RECORD_BYTES = 8 + 8 + 2 + 2 + 8 + 2


def reader_of(data):
    stream = io.BytesIO(data)

    def read_exactly(count):
        if len(part := stream.read(count)) < count:
            raise EOFError
        return part

    return read_exactly


@given(st.lists(st.builds(Frame, st.dictionaries(st.text(), JSON, max_size=3), st.binary()), max_size=3))
def test_frames_are_read_back_in_order(frames):
    read = reader_of(b"".join(piece for frame in frames for piece in frame_pieces(frame)))
    assert [read_frame(read) for _ in frames] == frames
    with pytest.raises(EOFError):
        read_frame(read)


@given(
    st.binary() | JSON.map(lambda value: json.dumps(value).encode()) | st.just(b"[" * 100_000), st.binary(max_size=8)
)
def test_any_bytes_are_a_frame_or_a_clean_error(header, payload):
    for data in header, struct.pack("<II", len(header), len(payload)) + header + payload:
        with suppress(PgKerasError, EOFError):
            assert isinstance(read_frame(reader_of(data)).header, dict)


def test_a_frame_that_claims_gigabytes_is_refused_before_it_is_read():
    with pytest.raises(PgKerasError):
        read_frame(reader_of(struct.pack("<II", 2, 2**32 - 1) + b"{}"))


@given(st.lists(st.tuples(st.none() | FINITE, FINITE, st.integers(-1, 1), SINGLE, SINGLE), min_size=1, max_size=5))
def test_records_are_read_back_bit_for_bit(rows):
    buffer = b"".join(
        (struct.pack(">Q", NULL_NUMBER) if number is None else struct.pack(">d", number))
        + struct.pack(">dhh", seconds, code, 0)
        + struct.pack("=2f", *items)
        + struct.pack(">h", code)
        for number, seconds, code, *items in rows
    )
    (numbers, seconds, codes, _, arrays), (labels,), *_ = BufferReader(ENCODING, "records").read(buffer)
    numbers = [None if math.isnan(number) else number for number in numbers]
    assert list(zip(numbers, seconds, codes, *arrays.T, strict=True)) == rows
    assert labels.tolist() == codes.tolist()


@given(st.binary() | st.binary(min_size=2 * RECORD_BYTES, max_size=2 * RECORD_BYTES) | st.just(b"\xff" * RECORD_BYTES))
def test_any_bytes_are_whole_finite_rows_or_a_clean_error(buffer):
    with suppress(PgKerasError), np.errstate(over="ignore"):
        (inputs,) = VECTORIZER.inputs(BufferReader(ENCODING, "records").read(buffer))
        assert inputs.shape == (len(buffer) / RECORD_BYTES, ENCODING.width) and not np.isnan(inputs).any()


@given(
    st.sampled_from("ntcba"), JSON | AWKWARD | st.from_regex(r"\d{4}-\d\d-\d\d(T\d\d:\d\d)?([-+]\d\d)?", fullmatch=True)
)
def test_any_json_value_is_a_feature_or_a_clean_error(name, value):
    row = {"n": 1, "t": "2024-01-31", "c": "a", "b": True, "a": [1, 2], name: value}
    for document in row, value:
        with suppress(PgKerasError), np.errstate(over="ignore"):
            (inputs,) = VECTORIZER.inputs_of_row(RowReader(VECTORIZER.features).read(json.dumps(document).encode()))
            assert inputs.shape == (1, ENCODING.width) and not np.isnan(inputs).any()


SCALE = st.floats(0, exclude_min=True, allow_infinity=False)
VALUES = st.lists(st.none() | TEXT, min_size=1, max_size=3)
FEATURES = (
    st.builds(Number, TEXT, FINITE, SCALE, st.booleans())
    | st.builds(Category, TEXT, VALUES, st.booleans())
    | st.builds(Array, TEXT, st.lists(st.integers(1, 9), min_size=1, max_size=3), FINITE, SCALE)
)
TARGETS = (
    st.builds(Classes, TEXT, VALUES) | st.builds(Quantity, TEXT, FINITE, SCALE) | st.builds(Vector, TEXT, st.just(3))
)


@given(st.builds(Encoding, st.lists(FEATURES, min_size=1, max_size=3), st.lists(TARGETS, min_size=1, max_size=2)))
def test_an_encoding_survives_storage(encoding):
    assert serialiser.load(Encoding, json.loads(serialiser.to_json(encoding))) == encoding


def slots(document):
    """Every container and key in a JSON document."""
    for key in range(len(document)) if isinstance(document, list) else document:
        yield document, key
        if isinstance(document[key], (list, dict)):
            yield from slots(document[key])


@pytest.mark.parametrize(
    "record", [ENCODING, Training(Recipe(Call("sgd", {"lr": 0.1}), Call("mse"), [Call("mae")], [1.0]))], ids=type
)
@given(data=st.data(), value=JSON | AWKWARD, remove=st.booleans())
def test_edited_json_is_a_storable_record_or_a_clean_error(record, data, value, remove):
    document = serialiser.dump(record)
    container, key = data.draw(st.sampled_from(list(slots(document))))
    container[key] = value
    if remove:
        del container[key]
    with suppress(PgKerasError):
        stored = serialiser.to_json(serialiser.load(type(record), document))
        assert serialiser.to_json(serialiser.load(type(record), json.loads(stored))) == stored


@pytest.mark.parametrize(
    "change", [{"kind": "spline"}, {"mean": 10**400}, {"mean": True}, {"scale": 0}, {"name": "a\0"}, {"flagged": 1}]
)
def test_an_impossible_feature_is_damage(change):
    document = serialiser.dump(ENCODING)
    document["features"][0].update(change)
    with pytest.raises(PgKerasError, match="damaged"):
        serialiser.load(Encoding, document)


@given(TEXT.filter(bool), TEXT.filter(bool))
def test_any_quoted_name_is_read_back(schema, name):
    assert split_name(f"{identifier(schema)}.{identifier(name)}") == (schema, name)
