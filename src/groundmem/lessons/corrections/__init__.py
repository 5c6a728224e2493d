"""For policies that cannot read: what was first proposed and what then worked, laid over the next actions."""

from groundmem.lessons.corrections.corrector import Corrector
from groundmem.lessons.corrections.ledger import Ledger

__all__ = ["Corrector", "Ledger"]
