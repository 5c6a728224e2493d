"""A drawer to open and close, and a stove to turn on and off."""

from groundmem.sim.cabinet.env import Cabinet
from groundmem.sim.cabinet.stand_in import CabinetStandIn
from groundmem.sim.cabinet.world import TASKS

__all__ = ["TASKS", "Cabinet", "CabinetStandIn"]
