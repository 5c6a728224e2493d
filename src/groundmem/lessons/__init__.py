"""Getting better from verified experience: lessons for policies that read, corrections for the rest."""

from groundmem.lessons.notebook import Notebook
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.settings import Corrections, Lessons
from groundmem.models.chat import Chat
from groundmem.models.dinov2 import Dinov2

__all__ = ["Chat", "Corrections", "Dinov2", "Lessons", "Notebook", "Preamble"]
