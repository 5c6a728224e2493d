"""The simulator's own count, by which an episode is scored."""

from collections import Counter
from math import dist

from groundmem.sim.tasks import TOLERANCE
from groundmem.sim.world import World

_LIFTED = 0.05


class Referee:
    """A placement counts when a cube that was lifted has come to rest on the target or fallen into the bin.

    Pressing the button with the wrong count fails, and so does lifting a cube that is not wanted any more.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._owed = Counter(world.task.wanted)
        self.carried: int | None = None
        """The cube that was lifted and has not yet come to rest."""
        self.placed = 0
        self.success: bool | None = None
        """None until the episode is decided."""

    @property
    def subgoal(self) -> str:
        """What should be done now. After a failed placement, that is its grasp again."""
        subgoals = self._world.task.subgoals
        return subgoals[min(2 * self.placed + (self.carried is not None), len(subgoals) - 1)]

    def watch(self) -> None:
        world, cube = self._world, self.carried
        if self.success is not None:
            return
        if cube is not None and cube != world.held and world.is_still(cube):
            self.carried = None
            if self._arrived(cube):
                self._owed[world.task.cubes[cube]] -= 1
                self.placed += 1
        if world.held is not None and world.position(world.held)[2] > _LIFTED:
            self.carried = world.held
            if not self._owed[world.task.cubes[world.held]]:
                self.success = False
        if world.pressed:
            self.success = self.placed == len(world.task.wanted) and len(world.swallowed) <= self.placed

    def _arrived(self, cube: int) -> bool:
        if self._world.task.goal == "bin":
            return cube in self._world.swallowed
        return dist(self._world.position(cube)[:2], self._world.layout.goal) <= TOLERANCE
