"""Moving learners' state to and from the workers. A worker that already has the right state is sent nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner, State
from pgkeras.protocol import PART_BYTES, Payload
from pgkeras.spec.messages.training import GetPart, PutPart, Section


def part_offsets(learner: Learner, section: Section) -> range:
    return range(0, learner.sizes[section], PART_BYTES)


class Transfer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._present: dict[tuple[Place, Section], State] = {}
        """For each worker and section, this has the state that the worker is known to hold."""
        self._arrived: dict[Place, dict[Section, bytes]] = {}
        """These are the trained states that came with the replies to the last wave."""

    def give(self, places: Sequence[Place], state: State, sections: Sequence[Section]) -> None:
        # Another learner's turn may have unloaded this one, optimizer and all.
        self.forget(self._lacking(places, state, "weights"))
        for section in sections:
            lacking = self._lacking(places, state, section)
            if lacking:
                for number, part in enumerate(state.parts(section)):
                    self.cluster.ask(lacking, PutPart(section, number * PART_BYTES, part))
            for place in lacking:
                self._present[place, section] = state

    def parcel(self, places: Sequence[Place], state: State, sections: Sequence[Section]) -> bytes:
        """Return what `give` would send, for the caller to add to its request.

        It is empty if all the workers have it.
        """
        if not any(self._lacking(places, state, section) for section in sections if state.parts(section)):
            return b""
        self.forget(places)
        self._present.update({(place, section): state for place in places for section in sections})
        return b"".join(part for section in sections for part in state.parts(section))

    def receive(self, learner: Learner, states: Mapping[Place, Payload]) -> None:
        """Take in the trained states that workers have sent unasked, so that fetching them needs no statement."""
        self.forget(states)
        split = learner.sizes["weights"]
        self._arrived = {
            place: {"weights": bytes(state[:split]), "optimizer": bytes(state[split:])}
            for place, state in states.items()
        }

    def take(self, learners: Mapping[Place, Learner], sections: Sequence[Section]) -> None:
        """Fill these sections of each learner's state, which must be empty, from its worker."""
        for section in sections:
            for place, _, part in self.fetch(learners, section):
                learners[place].state.parts(section).append(part)
            self._present.update({(place, section): learner.state for place, learner in learners.items()})

    def fetch(self, learners: Mapping[Place, Learner], section: Section) -> Iterator[tuple[Place, int, bytes]]:
        """Yield each part, by its offset and then in the order of the workers.

        A statement brings about one whole part.
        """
        largest = max((learner.sizes[section] for learner in learners.values()), default=0)
        for offset in range(0, largest, PART_BYTES):
            places = [place for place, learner in learners.items() if learner.sizes[section] > offset]
            at_once = max(1, PART_BYTES // (largest - offset))
            for start in range(0, len(places), at_once):
                for place, part in self._fetch_part(places[start : start + at_once], section, offset).items():
                    yield place, offset, part

    def _fetch_part(self, places: Sequence[Place], section: Section, offset: int) -> dict[Place, bytes]:
        if all(place in self._arrived for place in places):
            return {place: self._arrived[place].pop(section) for place in places}
        replies = self.cluster.ask(places, GetPart(section, offset))
        return {place: bytes(reply.payload) for place, reply in replies.items()}

    def forget(self, places: Iterable[Place]) -> None:
        """Stop assuming that these workers hold a known state, since it is about to change."""
        for place in places:
            self._arrived.pop(place, None)
            for section in SECTIONS:
                self._present.pop((place, section), None)

    def _lacking(self, places: Sequence[Place], state: State, section: Section) -> list[Place]:
        return [place for place in places if self._present.get((place, section)) is not state]
