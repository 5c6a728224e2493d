"""The simulator's own count, by which an episode is scored."""

from math import dist

from groundmem.sim.tasks import TOLERANCE
from groundmem.sim.world import World

_LIFTED = 0.05  # Metres.


class Referee:
    """A placement counts when a cube that was lifted comes to rest on the target, or a cube is in the bin.

    Pressing the button with the wrong count fails, and so does lifting a cube that is not wanted any more.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._placed: list[str] = []
        self.carried: int | None = None
        """The cube that was lifted and has not yet come to rest."""
        self.success: bool | None = None
        """None until the episode is decided."""

    @property
    def placed(self) -> int:
        """How many placements have counted."""
        return len(self._placed)

    @property
    def subgoal(self) -> str:
        """What should be done now. After a failed placement, that is its grasp again."""
        subgoals = self._world.task.subgoals
        return subgoals[min(2 * self.placed + (self.carried is not None), len(subgoals) - 1)]

    def watch(self) -> None:
        """Update the count and the outcome. Call this after each step of the world."""
        if self.success is not None:
            return
        self._count()
        world, wanted = self._world, self._world.task.wanted
        if world.held is not None and world.position(world.held)[2] > _LIFTED:
            self.carried, colour = world.held, world.task.cubes[world.held]
            if self._placed.count(colour) >= wanted.count(colour):
                self.success = False
        if world.pressed:
            self.success = sorted(self._placed) == sorted(wanted)

    def _count(self) -> None:
        world, cube = self._world, self.carried
        if cube is not None and cube != world.held and world.is_still(cube):
            self.carried = None
            if world.task.goal == "target" and dist(world.position(cube)[:2], world.layout.goal) <= TOLERANCE:
                self._placed.append(world.task.cubes[cube])
        if world.task.goal == "bin":  # However it got there: a cube on the rim may be knocked in later.
            self._placed = [world.task.cubes[cube] for cube in world.in_bin]
