"""How students are made. The defaults are those of Tu's study, where it gives them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from groundmem.errors import StudyError
from groundmem.records import Record

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
_Rate = Annotated[float, Meta(gt=0, le=1)]

Student = Literal["A_action_only", "A_ctrl_rat", "D_gist", "B_main"]
STUDENTS: dict[Student, tuple[str, ...]] = {
    "A_action_only": (),
    "A_ctrl_rat": ("thought",),
    "D_gist": ("gist",),
    "B_main": ("gist", "thought"),
}
"""What each one's target holds beside the action."""


class DistillError(StudyError):
    """A pool, a recipe or a student cannot be used. It stops a study, and is not counted as a crash."""


class Sft(Record, frozen=True):
    """The settings of supervised fine-tuning, which imitates the desirable rounds."""

    rounds: Count | None = None
    """A seeded sample of so many, the same for every student. By default, all."""
    epochs: Count = 1
    batch: Count = 8
    learning_rate: _Rate = 2e-4


class Kto(Record, frozen=True):
    """Settings of KTO, which trains on all rounds, desirable or not, starting from the SFT adapter."""

    rounds: Count | None = None
    epochs: Count = 1
    batch: Annotated[int, Meta(ge=2)] = 8
    """At least two, since the KL estimate pairs each prompt with another round's target."""
    learning_rate: _Rate = 5e-5
    beta: _Rate = 0.1


class Recipe(Record, frozen=True):
    """The model and training settings of all students. `rank`, `alpha` and `dropout` are LoRA's."""

    model: Annotated[str, Meta(min_length=1)]
    """A chat model on the Hugging Face hub, or a folder. One that can see is shown the images."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """Of the frozen weights. `auto` is bfloat16 on a GPU that has it, and otherwise float32."""
    processor: dict[str, Any] = field(default_factory=dict)
    """Options for the model's processor, such as `do_image_splitting = false`."""
    max_tokens: Count = 400
    """The longest reply in evaluation. Every target must fit."""
    rank: Count = 16
    alpha: Count = 32
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    gradient_checkpointing: bool = False
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    sft: Sft = Sft()
    kto: Kto = Kto()
