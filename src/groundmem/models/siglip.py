"""Images and text in one space, from a frozen SigLIP or SigLIP 2, through transformers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from groundmem.errors import require
from groundmem.frame import Image
from groundmem.models.detector import Floats
from groundmem.models.pretrained import accelerate, as_input, load_model, load_tokenizer

DEFAULT = "google/siglip-base-patch16-224"

_BATCH = 16


class Siglip:
    """Gives rows of unit length.

    Args:
        name: a model on the Hugging Face hub, or a folder.
        device: by default a GPU, if there is one.
        side: pixels across an image as it is read, for speed. It also allows coarser rounding.
    """

    def __init__(self, name: str = DEFAULT, device: str | None = None, side: int | None = None) -> None:
        self.name, self._torch = name, require("torch", "vision")
        require("sentencepiece", "vision")
        self._model = load_model("AutoModel", name, ("siglip",), device)
        self._tokenizer = load_tokenizer(name)
        self._side = side or self._model.config.vision_config.image_size
        accelerate(self._model.vision_model, exact=side is None)
        self.encode_text = lru_cache(1024)(self._encode_text)
        """A vector for a text, in the same space as the images'."""

    def encode(self, images: Sequence[Image]) -> Floats:
        """A vector for each RGB image."""
        tower, size, rows = self._model.vision_model, (self._side, self._side), []
        for start in range(0, len(images), _BATCH):
            squares = [
                cv2.resize(
                    image, size, interpolation=cv2.INTER_AREA if len(image) > size[0] else cv2.INTER_CUBIC
                )
                for image in images[start : start + _BATCH]
            ]
            pixels = as_input(tower, np.stack(squares) / np.float32(127.5) - 1)
            rows.append(self._pooled(tower, pixels, interpolate_pos_encoding=True))
        return np.concatenate(rows)

    def _encode_text(self, text: str, /) -> Floats:
        # SigLIP was trained on text that is padded to its full length.
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokenizer(
            [text], padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        return np.asarray(self._pooled(self._model.text_model, tokens["input_ids"].to(self._model.device))[0])

    def _pooled(self, tower: Any, inputs: Any, **options: bool) -> Floats:
        with self._torch.inference_mode():
            return np.asarray(
                self._torch.nn.functional.normalize(tower(inputs, **options).pooler_output.float()).cpu()
            )
