"""What the current subgoal's references mean. Each keeps its meaning for as long as it is current."""

from dataclasses import dataclass, field
from typing import NamedTuple

from groundmem.perception.objects.naming import Naming, Referent
from groundmem.reference import parse_reference


class Wanted(NamedTuple):
    """A subgoal's references."""

    names: tuple[str, ...] = ()
    it: str | None = None
    """The name of its object, which is the "it" of "the plate it was put on"."""


@dataclass
class Referents:
    """By name, the object or the spot that each current reference means."""

    meant: dict[str, Referent] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    """When each became current. What the hand does from then on is no answer to it."""

    def resolve(self, wanted: Wanted, naming: Naming, time: float, grasping: bool) -> None:
        """Find those that have no meaning yet. `grasping` says that the fingers are not open."""
        self.since = {name: self.since.get(name, time) for name in wanted.names}
        self.meant = {name: found for name, found in self.meant.items() if name in wanted.names}
        for name in wanted.names:
            if name in self.meant and (grasping or self._is_settled(name, naming)):
                continue
            self.meant.pop(name, None)
            it = (
                None
                if wanted.it in (None, name)
                else self.meant.get(str(wanted.it)) or naming.find(str(wanted.it))
            )
            if found := naming._replace(until=self.since[name], it=it.thing if it else None).find(name):
                self.meant[name] = found

    def _is_settled(self, name: str, naming: Naming) -> bool:
        """A cover that only passes over a thing hides it too, so which one is meant is open until a grasp."""
        reference, picks = parse_reference(name), naming.timeline.by_deed.get("picked", ())
        taken = (pick.thing is self.meant[name].thing and pick.time >= self.since[name] for pick in picks)
        return reference is None or not reference.hides or any(taken)
