"""The Counting tasks of the RoboMME benchmark, which is installed apart, and a stand-in policy for them."""

from groundmem.sim.robomme.env import TASKS, RoboMME
from groundmem.sim.robomme.stand_in import StandIn

__all__ = ["TASKS", "RoboMME", "StandIn"]
