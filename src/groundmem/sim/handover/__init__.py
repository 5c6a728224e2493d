"""Two arms, and a bar to pass from one to the other."""

from groundmem.sim.handover.env import Handover
from groundmem.sim.handover.stand_in import HandoverStandIn
from groundmem.sim.handover.world import INSTRUCTION

__all__ = ["INSTRUCTION", "Handover", "HandoverStandIn"]
