"""MADlib's parameter strings, grids and Hyperband schedule, which need no server."""

import random

import pytest

from pgkeras.engine.driver.search import hyperband_schedule
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.grids import Space
from pgkeras.spec.params import read_recipe
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.train.suggestions import suggest

PLAIN = "loss=mse, optimizer=adam"


def test_every_key_is_read():
    recipe = read_recipe(
        """ optimizer=SGD(lr=0.01, nesterov=False), loss="mse", metrics=['acc'], loss_weights=[2],
            weighted_metrics=None, sample_weight_mode=None """,
        "batch_size=5, epochs=4, initial_epoch=1, verbose=0, shuffle=False, steps_per_epoch=7, class_weight={1:2, 0:3}",
        classes=3,
    )
    optimizer = Call("SGD", {"lr": 0.01, "nesterov": False})
    assert recipe == Recipe(optimizer, Call("mse"), [Call("acc")], [2], [3, 2, 1], 5, False, 3, 7)
    assert read_recipe(PLAIN, None) == Recipe(Call("adam"), Call("mse"))


@pytest.mark.parametrize(
    ("compiling", "fitting", "words"),
    [
        ("loss=mse", "", 'lacks "optimizer"'),
        (f"{PLAIN}, loss=mae", "", '"loss" twice'),
        (f"{PLAIN}, metrics=['mae', 'mse']", "", "at most one name"),
        (f"{PLAIN}, metrics=[mae]", "", "list of quoted names"),
        (f"{PLAIN}, metrics=['mae'", "", "unmatched bracket"),
        (f"{PLAIN}, sample_weight_mode='temporal'", "", '"temporal" is not supported'),
        (PLAIN, "validation_split=0.1", 'unknown key "validation_split"'),
        (PLAIN, "callbacks=[TensorBoard(log_dir='x'), EarlyStopping()]", '"EarlyStopping" is not supported'),
        (PLAIN, "batch_size=0", "batch_size must be a whole number"),
        (PLAIN, "epochs=2, initial_epoch=2", "below epochs"),
        (PLAIN, "epochs=len('ab')", "must be a literal"),
        (PLAIN, "class_weight={3: 1}", "0 to 2"),
    ],
)
def test_a_fault_is_named(compiling, fitting, words):
    with pytest.raises(PgKerasError, match=words):
        read_recipe(compiling, fitting, classes=3)


def test_a_grid_has_madlibs_order_and_text():
    optimizers = "[{'optimizer': ['sgd'], 'lr': [0.1, 0.01]}, {'rho': [0.5]}]"
    space = Space(
        [1, 2], f"{{'loss': ['mse'], 'optimizer_params_list': {optimizers}, 'metrics': ['mae']}}", "{'epochs': [1, 3]}"
    )
    assert space.combinations() == [
        (model_id, f"optimizer='{optimizer}',loss='mse',metrics=['mae']", f"epochs={epochs}")
        for optimizer in ("SGD(lr=0.1)", "SGD(lr=0.01)", "RMSprop(rho=0.5)")
        for epochs in (1, 3)
        for model_id in (1, 2)
    ]


@pytest.mark.parametrize(("kind", "median"), [("linear", 0.5045), ("log", 0.0999), ("log_near_one", 0.9685)])
def test_distributions(kind, median):
    space = Space([1], f"{{'loss': ['mse'], 'optimizer_params_list': [{{'lr': [0.01, 0.999, '{kind}']}}]}}", None)
    generator = random.Random(0)
    rates = sorted(read_recipe(*space.draw(generator)[1:]).optimizer.arguments["lr"] for _ in range(1001))
    assert 0.01 <= rates[0] < rates[-1] <= 0.999
    assert rates[500] == pytest.approx(median, abs=0.03)
    with pytest.raises(PgKerasError, match="cannot draw"):
        space.combinations()


def test_tpe_gathers_near_the_best_rate():
    space = Space([1], "{'loss': ['mse'], 'optimizer_params_list': [{'lr': [0, 1, 'linear']}]}", None)
    history = []
    for _ in range(80):
        ((picks, configuration),) = suggest(space, history, 1, 80, seed=0)
        history.append((picks, abs(read_recipe(*configuration[1:]).optimizer.arguments["lr"] - 0.8)))
    assert sorted(loss for _, loss in history[20:])[30] < 0.15  # Uniform draws have a median of 0.3.


def test_hyperband_schedule():
    assert hyperband_schedule(6, 3, 0) == [(1, 0, 3, 2), (1, 1, 1, 6), (0, 0, 2, 6)]
    assert hyperband_schedule(9, 3, 1) == [(2, 0, 9, 1), (2, 1, 3, 3), (1, 0, 3, 3)]
    assert hyperband_schedule(243, 3, 0)[0] == (5, 0, 243, 1)
