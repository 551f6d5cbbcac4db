"""Handing a recipe's custom functions to a worker. Requests name them; only a trusted table supplies them."""

from __future__ import annotations

from pgkeras.db import functions
from pgkeras.db.session import Session
from pgkeras.engine.site.worker import Worker
from pgkeras.spec.messages.tools import KeepFunction
from pgkeras.spec.recipe import Recipe


def hand_over(session: Session, worker: Worker, recipe: Recipe) -> None:
    """Send the functions without waiting.

    A name that the table lacks is withdrawn, so it means Keras's function again.
    """
    if recipe.function_table is None:
        return
    for call in (recipe.loss, *recipe.metrics):
        pickle = functions.read_pickle(session, recipe.function_table, call.name)
        worker.post(session, KeepFunction(recipe.function_table, call.name, pickle or b""))
