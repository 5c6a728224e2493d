"""Which rounds each step trains on. Nothing here depends on the student, so all four get the same."""

from collections.abc import Sequence

import numpy as np

from groundmem.distill.pool import TrainingExample
from groundmem.distill.recipe import DistillError, Kto, Sft


def batches(examples: Sequence[TrainingExample], stage: Sft | Kto, seed: int) -> list[list[TrainingExample]]:
    """The rounds of each training step. Leftover rounds are spread over the batches, so none is dropped."""
    if isinstance(stage, Sft):
        examples = [example for example in examples if example.desirable]
    random = np.random.default_rng(seed)
    sample = random.permutation(len(examples))[: stage.rounds]
    if len(sample) < (1 if isinstance(stage, Sft) else 2):
        raise DistillError("SFT needs a desirable round, and KTO two rounds. Collect more episodes.")
    return [
        [examples[index] for index in batch]
        for _ in range(stage.epochs)
        for batch in np.array_split(random.permutation(sample), max(len(sample) // stage.batch, 1))
    ]


def undesirable_weight(planned: Sequence[Sequence[TrainingExample]]) -> float:
    """The weight at which the undesirable rounds together count as much as the desirable."""
    labels = [example.desirable for batch in planned for example in batch]
    return labels.count(True) / labels.count(False) if len(set(labels)) == 2 else 1.0
