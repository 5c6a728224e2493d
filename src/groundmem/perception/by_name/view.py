"""What every camera is asked about a carry, whatever its mount."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import ClassVar, NamedTuple

from groundmem.perception.by_name import boxes
from groundmem.perception.by_name.photo import Photo, Thing
from groundmem.perception.by_name.phrase import Phrase


class Lineup(NamedTuple):
    """The things of one photo: the boxes that may be the carried thing, and those that cannot."""

    carried: Sequence[Thing]
    others: Sequence[Thing]
    sure: bool = True
    """False if `carried` is only what could not be ruled out."""


@dataclass
class View(ABC):
    """One camera's photos, oldest first: of the approach, since the fingers closed, and since they let go.

    `name` is that of the wanted object. It only chooses among things that moved, so another may be carried.
    """

    name: Phrase
    approach: Sequence[Photo]
    carry: Sequence[Photo]
    after: Sequence[Photo]

    from_above: ClassVar[bool]
    """Whether it looks down on things, so that left and behind mean nothing in it."""

    @property
    def references(self) -> list[Photo]:
        """The photos of the approach that the detector reads. The arm hides something in each."""
        return list(dict.fromkeys([self.approach[0], self.approach[len(self.approach) // 2]]))

    @property
    @abstractmethod
    def carried(self) -> Thing | None:
        """The thing that went with the hand, if one did."""

    @property
    def carried_plainly(self) -> bool:
        """Whether there is no doubt that something went with the hand."""
        return self.carried is not None

    @property
    @abstractmethod
    def landed(self) -> Thing | None:
        """The carried thing in the last photo, if it has been let go and shows."""

    @property
    def doubtful(self) -> bool:
        """Whether its `landed` should count only if no other camera has seen the carry."""
        return False

    def rules_out(self, colour: str) -> bool:
        """Whether this camera by itself shows that the carried thing has none of this colour."""
        return False

    @property
    def naming(self) -> float:
        """How well the name suits what this camera takes for the carried thing."""
        seen = [thing for thing in (self.carried, self.landed) if thing and thing.fits]
        things = [t for one in seen for t in one.photo.things if boxes.overlap(t.box, one.box) > 0.3]
        return max((thing.score(self.name) for thing in things), default=-inf)

    @property
    @abstractmethod
    def lineups(self) -> list[Lineup]:
        """For telling whether the carried thing is the named one."""
