"""Requests and replies: what was sent is read back, anything else is refused, and every request has a handler."""

import importlib
import json
import math
import pkgutil

import pytest

from pgkeras.engine.site import routes
from pgkeras.errors import PgKerasError
from pgkeras.spec import messages
from pgkeras.spec.calls import Call
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.lifecycle import Configure, Runtime
from pgkeras.spec.messages.passes import BeginTraining, Scores, Summarise
from pgkeras.spec.messages.request import Request
from pgkeras.spec.messages.serving import Applied, PredictRow
from pgkeras.spec.messages.training import PutPart
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import service, shared_loop

SUMMARISE = Summarise(Recipe(Call("adam"), Call("mse")), [{"rows": 3}])


def over_the_wire(frame):
    return frame._replace(header=json.loads(json.dumps(frame.header)))


def kinds_of_request(base=Request):
    for kind in base.__subclasses__():
        yield from kinds_of_request(kind) if kind.__subclasses__() else [kind]


def takes(router, kind):
    try:
        router.read({"op": kind.__name__}, b"")
    except PgKerasError as error:
        return "is not a request" not in error.detail
    return True


@pytest.mark.parametrize(
    "sent", [Configure(Runtime(2, None)), BeginTraining(0, 7, None), PutPart("optimizer", 8, b"\0\xff"), SUMMARISE]
)
def test_a_request_arrives_as_it_was_sent(sent):
    assert service.ROUTER.read(*over_the_wire(sent.to_frame())) == sent


def test_a_reply_has_the_type_that_its_request_names():
    applied = Applied(found=True, payload=b"12345678")
    assert PredictRow("m", "answer", b"{}").read_reply(over_the_wire(codec.to_frame(applied))) == applied

    diverged = Scores(rows=3, loss=math.nan, outputs=[{"mae": math.inf}], varied=False, unknown_rows=0)
    scores = SUMMARISE.read_reply(over_the_wire(codec.to_frame(diverged)))
    assert math.isnan(scores.loss)
    assert scores.outputs == [{"mae": math.inf}]


@pytest.mark.parametrize(
    ("header", "detail"),
    [
        ({"op": "GetPart", "section": "weights"}, '"offset" is missing.'),
        ({"op": "GetPart", "section": "weights", "offset": True}, '"offset" has the wrong type.'),
        ({"op": "GetPart", "section": "other", "offset": 0}, '"section" is none of weights, optimizer.'),
        ({"op": "Configure", "runtime": {"threads": 1, "gpu": "0"}}, '"runtime.gpu" has the wrong type.'),
        ({"op": "Configure", "runtime": [1, None]}, '"runtime" is not an object.'),
        ({"op": "Survey"}, '"Survey" is not a request that a worker takes.'),
    ],
)
def test_a_malformed_request_is_refused_by_name(header, detail):
    with pytest.raises(PgKerasError) as raised:
        service.ROUTER.read(header, b"")
    assert (raised.value.sqlstate, raised.value.detail) == ("22023", detail)


def test_every_request_has_its_own_name_and_a_handler():
    for module in pkgutil.iter_modules(messages.__path__):
        importlib.import_module(f"{messages.__name__}.{module.name}")
    kinds = list(kinds_of_request())
    assert len({kind.__name__ for kind in kinds}) == len(kinds) > 0
    routers = service.ROUTER, shared_loop.ROUTER, routes.ROUTER
    assert [kind for kind in kinds if not any(takes(router, kind) for router in routers)] == []
