"""Keys from DINOv2, through transformers."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error, require
from groundmem.frame import Image

DEFAULT = "facebook/dinov2-small"

_SIZES = ("small", "base", "large", "giant")
_SIDE = 224
_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Dinov2:
    """The class token of the whole image. The usual centre crop would lose what lies at a table's edge.

    Args:
        name: a size (small, base, large, giant), a model on the Hugging Face hub, or a folder.
        device: by default a GPU, if there is one.
    """

    def __init__(self, name: str = DEFAULT, device: str | None = None) -> None:
        self.name = f"facebook/dinov2-{name}" if name in _SIZES else name
        self._torch = torch = require("torch", "vision")
        transformers = require("transformers", "vision")
        transformers.logging.disable_progress_bar()
        gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
        try:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            if not config.model_type.startswith("dinov2"):
                raise Error(f"{self.name} is a {config.model_type} model. Name a DINOv2, such as {DEFAULT}.")
            model = transformers.AutoModel.from_pretrained(self.name, config=config, use_safetensors=True)
        except (OSError, ValueError) as cause:
            reason = str(cause).partition("\n")[0]
            raise Error(f"Cannot load the encoder {self.name}: {reason}") from cause
        self._model = model.to(device or gpu or "cpu").eval()

    def encode(self, images: Sequence[Image]) -> NDArray[np.float32]:
        """A key for each RGB image."""
        squares = [cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for image in images]
        pixels = self._torch.from_numpy((np.stack(squares) / 255 - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        with self._torch.inference_mode():
            tokens = self._model(pixels.to(self._model.dtype).to(self._model.device)).pooler_output
        keys: NDArray[np.float32] = tokens.float().cpu().numpy()
        return keys
