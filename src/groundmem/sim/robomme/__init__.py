"""The RoboMME benchmark, which is installed apart: an entrant for all tasks, and a stand-in for Counting."""

from groundmem.sim.robomme.chooser import Chooser
from groundmem.sim.robomme.env import TASKS, RoboMME
from groundmem.sim.robomme.stand_in import StandIn

__all__ = ["TASKS", "Chooser", "RoboMME", "StandIn"]
