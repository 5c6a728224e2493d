"""Lessons from verified episodes, for policies that can read them."""

from groundmem.corrections.settings import Corrections
from groundmem.lessons.notebook import Notebook
from groundmem.lessons.preamble import Preamble
from groundmem.lessons.settings import Lessons
from groundmem.models.chat import Chat
from groundmem.models.dinov2 import Dinov2

__all__ = ["Chat", "Corrections", "Dinov2", "Lessons", "Notebook", "Preamble"]
