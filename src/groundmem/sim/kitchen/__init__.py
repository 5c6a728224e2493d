"""A kitchen table of everyday objects, which an instruction names and nobody points out."""

from groundmem.sim.kitchen.env import Kitchen
from groundmem.sim.kitchen.stand_in import KitchenStandIn
from groundmem.sim.kitchen.tasks import TASKS

__all__ = ["TASKS", "Kitchen", "KitchenStandIn"]
