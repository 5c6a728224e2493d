"""Images and text in one space, from a frozen SigLIP, through transformers."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error, require
from groundmem.frame import Image

DEFAULT = "google/siglip-base-patch16-224"

Rows = NDArray[np.float32]

_BATCH, _REMEMBERED = 16, 256


class Siglip:
    """Rows of unit length. The latest are remembered, since an image takes tenths of a second on a CPU.

    Args:
        name: a model on the Hugging Face hub, or a folder.
        device: by default a GPU, if there is one.
    """

    def __init__(self, name: str = DEFAULT, device: str | None = None) -> None:
        self.name, self._torch = name, require("torch", "vision")
        transformers = require("transformers", "vision")
        require("sentencepiece", "vision")
        try:
            model = transformers.SiglipModel.from_pretrained(name, use_safetensors=True)
            self._tokenizer = transformers.SiglipTokenizer.from_pretrained(name)
        except (OSError, ValueError) as cause:
            raise Error(f"Cannot load the encoder {name}: {str(cause).splitlines()[0]}") from cause
        self._model = model.to(device or ("cuda" if self._torch.cuda.is_available() else "cpu")).eval()
        self._known: OrderedDict[bytes | str, Rows] = OrderedDict()

    def encode(self, images: Sequence[Image]) -> Rows:
        """A vector for each RGB image. A recent image is not read again."""
        side = self._model.config.vision_config.image_size
        squares = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images]
        digests = [hashlib.blake2b(square.tobytes()).digest() for square in squares]
        rows = {digest: self._known[digest] for digest in digests if digest in self._known}
        new = list({d: square for d, square in zip(digests, squares, strict=True) if d not in rows}.items())
        for start in range(0, len(new), _BATCH):
            names, batch = zip(*new[start : start + _BATCH], strict=True)
            pixels = self._torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) / 127.5 - 1
            rows.update(zip(names, self._run(self._model.vision_model, pixels), strict=True))
        self._known.update(rows.items())
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return np.stack([rows[digest] for digest in digests])

    def encode_text(self, text: str) -> Rows:
        """A vector in the same space as the images'."""
        if text not in self._known:
            # SigLIP was trained on text that is padded to its full length.
            tokens = self._tokenizer([text], padding="max_length", truncation=True, return_tensors="pt")
            self._known[text] = self._run(self._model.text_model, tokens["input_ids"])[0]
        return self._known[text]

    def _run(self, tower: Any, inputs: Any) -> Rows:
        torch, device = self._torch, self._model.device
        # Where the processor has bfloat16, it is about twice as fast.
        halved = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        with torch.inference_mode(), torch.autocast("cpu", enabled=halved):
            pooled = tower(inputs.to(device)).pooler_output.float()
        rows: Rows = torch.nn.functional.normalize(pooled).cpu().numpy()
        return rows
