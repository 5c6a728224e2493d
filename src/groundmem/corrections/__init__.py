"""For policies that cannot read: what was first proposed and what then worked, laid over the next actions."""

from groundmem.corrections.corrector import Corrector
from groundmem.corrections.store import CorrectionStore

__all__ = ["CorrectionStore", "Corrector"]
