"""Recordings put to work: a profile from them, labels for them, and a memory of them."""

from groundmem.curate.annotation import Annotation, Segment, annotate
from groundmem.curate.calibration import Calibration, calibrate
from groundmem.curate.importing import Imported, import_episode
from groundmem.curate.labels import write_labels
from groundmem.curate.task import Task

__all__ = [
    "Annotation",
    "Calibration",
    "Imported",
    "Segment",
    "Task",
    "annotate",
    "calibrate",
    "import_episode",
    "write_labels",
]
