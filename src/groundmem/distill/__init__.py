"""Distillation: a test, on your own data, of whether experience belongs in the weights."""

from groundmem.distill.experiment import trial
from groundmem.distill.export import export
from groundmem.distill.pool import Pool
from groundmem.distill.recipe import DistillError, Recipe
from groundmem.distill.students import train

__all__ = ["DistillError", "Pool", "Recipe", "export", "train", "trial"]
