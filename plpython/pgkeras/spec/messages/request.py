"""A request, the type of its reply, and the table that takes it to its handler."""

from __future__ import annotations

import typing
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Callable, ClassVar, Generic, TypeVar

from pgkeras import requests
from pgkeras.errors import excerpt
from pgkeras.protocol import Frame, Header, Payload
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.codec import Message

Reply = TypeVar("Reply")
"""A reply is a message, or None."""
Context = TypeVar("Context")
"""A context is what a handler works on."""
SomeRequest = TypeVar("SomeRequest", bound="Request[Any]")

_OPERATION = "op"


class Request(Message, Generic[Reply]):
    """A dataclass that derives from Request[X] is answered with an X. Its class name is its name on the wire."""

    NEEDS_KERAS: ClassVar[bool] = False
    """If this is true, a worker that is started for the request is forked with Keras already imported."""

    reply_type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if typing.get_origin(base) is Request:
                (cls.reply_type,) = typing.get_args(base)

    @classmethod
    def handled_by(cls: type[SomeRequest], handler: Callable[[Context, SomeRequest], Reply]) -> Route[Context]:
        """Pair this request with its handler.

        mypy checks here that the handler takes the request and gives its reply.
        """
        return Route(cls, handler)

    def to_frame(self) -> Frame:
        frame = codec.to_frame(self)
        frame.header[_OPERATION] = type(self).__name__
        return frame

    def read_reply(self, frame: Frame) -> Reply:
        reply: Any = None if self.reply_type is type(None) else codec.from_frame(self.reply_type, *frame)
        return typing.cast(Reply, reply)


@dataclass
class Bytes(Message):
    """A reply that is only bytes."""

    payload: Payload


@dataclass
class Route(Generic[Context]):
    request_type: type[Request[Any]]
    handler: Callable[[Context, Any], Any]


class Router(Generic[Context]):
    """The table of all the requests that one end takes. Any other request is refused."""

    def __init__(self, end: str, routes: Iterable[Route[Context]]) -> None:
        self._end = end
        self._routes = {route.request_type.__name__: route for route in routes}

    def read(self, header: Header, payload: Payload) -> Request[Any]:
        name = str(header.get(_OPERATION))
        if name not in self._routes:
            raise requests.malformed(f'"{excerpt(name)}" is not a request that {self._end} takes.')
        return codec.from_frame(self._routes[name].request_type, header, payload)

    def handle(self, context: Context, request: Request[Any]) -> Frame:
        reply = self._routes[type(request).__name__].handler(context, request)
        return Frame({}) if reply is None else codec.to_frame(reply)
