"""Parameter strings give a value or a clean error, and are never evaluated."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgkeras import limits
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, parse_call, parse_literal


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("adam", Call("adam")),
        (" 'SGD' ", Call("SGD")),
        ('"Adam()"', Call("Adam")),
        ("SGD(learning_rate=0.1, nesterov=False)", Call("SGD", {"learning_rate": 0.1, "nesterov": False})),
        ("'Adam (\n lr = 1e-2,\n epsilon=None, )'", Call("Adam", {"lr": 0.01, "epsilon": None})),
        ("sgd(0.1, 0.9, nesterov=True)", Call("sgd", {"learning_rate": 0.1, "momentum": 0.9, "nesterov": True})),
        ("tf.keras.optimizers.legacy.SGD(nesterov=true)", Call("SGD", {"nesterov": True})),
        ("keras.metrics.AUC(curve='PR', thresholds=(-1, +.5))", Call("AUC", {"curve": "PR", "thresholds": [-1, 0.5]})),
    ],
)
def test_calls(text, expected):
    assert parse_call(text, "optimizer") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot read the optimizer"),
        ("Adam(lr=0.1", "cannot read"),
        ("Adam(lr=0.1)(lr=1)", "cannot read"),
        ("Adam().build", "cannot read"),
        ("my.module.Adam", "cannot read"),
        ("Adam(**{'lr': 1})", "cannot read"),
        ("Lion(0.1, 0.9, 0.99, 0)", "by keyword"),
        ("Adam(0.1, learning_rate=0.1)", "twice"),
        ("Adam(lr=1, lr=2)", "twice|cannot read"),
        ("Adam(lr=print(1))", 'unknown learning rate schedule "print"'),
        ("Adam(beta_1=CosineDecay(1, 1))", 'argument "beta_1" of optimizer "Adam" must be a literal'),
        ("Adam(CosineDecay(CosineDecay(1, 1), 1))", "must be a literal"),
        ("Adam(lr=10**-3)", "must be a literal"),
        ("Adam(lr=b'1')", "must be a literal"),
        ("Adam(lr={'class_name': 'CosineDecay'})", "cannot be a dict"),
        ("Adam(lr=1e999)", "out of range"),
        ("Adam(lr=" + "[" * 50 + "]" * 50 + ")", "limit of 16"),
        ("Adam(lr=" + "1+" * 40_000 + "1)", "cannot read|must be a literal"),
        ("Adam(lr=" + "-" * 90_000 + "1)", "cannot read"),
        ("a" * (limits.MAX_PARAMETER_CHARACTERS + 1), str(limits.MAX_PARAMETER_CHARACTERS)),
    ],
    ids=lambda value: value[:30],
)
def test_bad_calls(text, message):
    with pytest.raises(PgKerasError, match=message):
        parse_call(text, "optimizer")


def test_literals():
    text = " {'lr': [1e-3, -1, 'log'],\n 0: (True, None)}"
    assert parse_literal(text, "the grid") == {"lr": [0.001, -1, "log"], 0: (True, None)}
    assert parse_literal(str([0.5] * 5000), "the grid") == [0.5] * 5000
    for bad in ("[mae]", "{[1]: 2}", "{**{}}", "{1, 2}", "-'a'", "1 2"):
        with pytest.raises(PgKerasError, match="the grid"):
            parse_literal(bad, "the grid")


@pytest.mark.parametrize(
    "document",
    [
        None,
        {"name": "Adam"},
        {"name": "a.b", "arguments": {}},
        {"name": "Adam", "arguments": {"lr": [{"class_name": "Lambda"}]}},
        {"name": "Adam", "arguments": {"lr": float("nan")}},
    ],
)
def test_an_edited_stored_call_is_refused(document):
    with pytest.raises(PgKerasError):
        Call.from_json(document)


SCALARS = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e300, 1e300) | st.text(max_size=8)
ARGUMENTS = st.dictionaries(st.sampled_from(["lr", "beta_1", "curve"]), SCALARS | st.lists(SCALARS, max_size=3))
PIECES = [*"()[]{}'\",=:.-+*\\#\n\0 ", "Adam", "Adam(", "lr=", "1", "1e9", "None", "lambda", "f'", "\ud800", "é"]


@given(ARGUMENTS)
def test_a_call_survives_text_and_json(arguments):
    call = Call("Adam", arguments)
    assert parse_call(str(call), "optimizer") == call
    assert Call.from_json(json.loads(json.dumps(call.to_json()))) == call


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=20))
def test_any_text_gives_a_value_or_a_clean_error(text):
    with suppress(PgKerasError):
        json.dumps(parse_literal(text, "a value"), allow_nan=False)
    for candidate in (text, f"Adam(lr={text})"):
        try:
            call = parse_call(candidate, "loss")
        except PgKerasError as error:
            assert error.message.isprintable()
        else:
            assert parse_call(str(call), "loss") == call
