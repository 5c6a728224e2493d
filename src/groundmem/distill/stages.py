"""SFT and then KTO for one student. Each stage ends in a standard PEFT adapter."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmem.distill.descent import Descent
from groundmem.distill.files import drafting
from groundmem.distill.model import Model, Tensor, torch
from groundmem.distill.objectives import REFERENCE, Imitation, Preference, Row
from groundmem.distill.pool import Example, Pool
from groundmem.distill.recipe import DistillError, Student
from groundmem.distill.schedule import batches, undesirable_weight
from groundmem.distill.students import Step, Training, Watcher


@dataclass(frozen=True)
class Course:
    model: Model
    pool: Pool
    student: Student
    folder: Path
    watch: Watcher

    def check(self) -> None:
        """Refuse to go on with another's training, or to teach a reply that evaluation would cut off."""
        if self.folder.exists():
            self._training.confirm(self.folder)
        longest = max(len(self.model.tokens(one.targets[self.student])) for one in self.pool.examples)
        if longest > (limit := self.model.recipe.max_tokens):
            raise DistillError(
                f"A target of {self.student} has {longest} tokens, and replies are cut at {limit}. "
                "Raise max_tokens."
            )

    def teach(self) -> Path:
        """Finish the stages that are still undone, and return the last one's adapter."""
        if not self.folder.exists():
            self._training.begin(self.folder)
        if not (self.folder / "sft").exists():
            self._sft()
        if not (self.folder / "kto").exists():
            self._kto()
        return self.folder / "kto"

    @property
    def _training(self) -> Training:
        return Training(self.student, self.pool.hash, self.model.format, self.model.recipe)

    def _sft(self) -> None:
        recipe = self.model.recipe
        planned = batches(self.pool.examples, recipe.sft, recipe.seed)
        with self.model.adapted() as adapter:
            self._fit("sft", adapter, planned, Imitation(self.model), recipe.sft.learning_rate)

    def _kto(self) -> None:
        recipe, start = self.model.recipe, self.folder / "sft"
        planned = batches(self.pool.examples, recipe.kto, recipe.seed)
        with self.model.adapted(start, trainable=True) as adapter:
            adapter.load_adapter(start, REFERENCE)
            for module in adapter.modules():
                if isinstance(module, torch.nn.Dropout):
                    module.p = 0.0  # Its noise would swamp the small difference from the reference.
            objective = Preference(self.model, adapter, recipe.kto.beta, undesirable_weight(planned))
            self._fit("kto", adapter, planned, objective, recipe.kto.learning_rate)

    def _fit(
        self,
        stage: str,
        adapter: Any,
        planned: Sequence[Sequence[Example]],
        objective: Callable[[Sequence[Row]], Iterator[Tensor]],
        learning_rate: float,
    ) -> None:
        checkpoint = self.folder / f"{stage}.checkpoint"
        descent = Descent(adapter, learning_rate, self.model.recipe.seed, checkpoint)
        for loss in descent.run(len(planned), lambda step: objective([*map(self._row, planned[step])])):
            self.watch(Step(self.student, stage, len(descent.losses), len(planned), loss))
        with drafting(self.folder / stage) as draft:
            adapter.save_pretrained(draft, selected_adapters=["default"], save_embedding_layers=False)
            (draft / "losses.json").write_text(json.dumps(descent.losses))
        checkpoint.unlink(missing_ok=True)

    def _row(self, example: Example) -> Row:
        return Row(self.pool.message(example), example.targets[self.student], example.desirable)
