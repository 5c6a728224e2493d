"""OWL-ViT and OWLv2 as detectors, through transformers."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.errors import require
from groundmem.frame import Image
from groundmem.models.detector import Detections, Floats
from groundmem.models.pretrained import accelerate, as_input, load_model, load_tokenizer

DEFAULT = "google/owlvit-base-patch32"

_MEAN, _SPREAD = np.array([0.4815, 0.4578, 0.4082], "f4"), np.array([0.2686, 0.2613, 0.2758], "f4")
_PROMPTS = ("a photo of a {}", "{}")
_REMEMBERED = 8
"""Images whose patches are kept, since one is asked about under several names."""


class Patches(NamedTuple):
    """What the model makes of an image before any name is given, a row a patch."""

    boxes: Floats
    looks: Floats
    shift: Floats
    scale: Floats

    def logits(self, texts: Floats) -> Floats:
        """(patches, texts), for texts as unit vectors."""
        return (self.looks @ texts.T + self.shift) * self.scale


class OwlDetector:
    """It reads an image once, for any number of names.

    Args:
        name: an OWL-ViT or OWLv2 model on the Hugging Face hub, or a folder.
        device: by default a GPU, if there is one.
    """

    def __init__(self, name: str = DEFAULT, device: str | None = None) -> None:
        self.name, self._torch = name, require("torch", "vision")
        self._model = load_model("AutoModelForZeroShotObjectDetection", name, ("owlvit", "owlv2"), device)
        self._tokenizer = load_tokenizer(name)
        self._towers = getattr(self._model, self._model.config.model_type)
        accelerate(self._towers.vision_model, exact=True)  # Rounding would change which boxes are kept.
        self._texts: dict[str, Floats] = {}
        self._images: OrderedDict[bytes, Patches] = OrderedDict()

    def detect(self, image: Image, names: Sequence[str]) -> Detections:
        """As `Detector.detect`. A recent image is not read again."""
        digest = hashlib.blake2b(image.tobytes() + str(image.shape).encode()).digest()
        patches = self._images.pop(digest) if digest in self._images else self.patches(image)
        self._images[digest] = patches
        if len(self._images) > _REMEMBERED:
            self._images.popitem(last=False)
        return Detections(patches.boxes, patches.logits(self._encode(names)))

    def patches(self, image: Image) -> Patches:
        """The image tower and the heads."""
        torch, model, tower = self._torch, self._model, self._towers.vision_model
        config, (height, width) = model.config.vision_config, image.shape[:2]
        if model.config.model_type == "owlv2":  # It was trained on images that are padded to a square.
            padding = (0, max(width - height, 0)), (0, max(height - width, 0)), (0, 0)
            image = np.pad(image, padding, constant_values=128)
        square = cv2.resize(image, (config.image_size,) * 2, interpolation=cv2.INTER_CUBIC)
        with torch.inference_mode():
            tokens = tower(as_input(tower, ((square / np.float32(255) - _MEAN) / _SPREAD)[None]))[0]
            tokens = tower.post_layernorm(tokens)[0].float()
            features, head = model.layer_norm(tokens[1:] * tokens[:1]), model.class_head
            centre, size = (model.box_head(features) + model.box_bias.to(model.device)).sigmoid().split(2, 1)
            corners = torch.cat([centre - size / 2, centre + size / 2], dim=1)
            looks = torch.nn.functional.normalize(head.dense0(features))
            parts = corners, looks, head.logit_shift(features), head.elu(head.logit_scale(features)) + 1
        boxes, *rest = (part.cpu().numpy() for part in parts)
        unpadded = np.tile([image.shape[1] / width, image.shape[0] / height], 2).astype(np.float32)
        return Patches((boxes * unpadded).clip(0, 1), *rest)

    def _encode(self, names: Sequence[str]) -> Floats:
        """A unit vector for each name: the mean over the prompts."""
        torch = self._torch
        if new := [name for name in dict.fromkeys(names) if name not in self._texts]:
            prompts = [prompt.format(name) for name in new for prompt in _PROMPTS]
            limit = self._towers.text_model.config.max_position_embeddings
            tokens = self._tokenizer(
                prompts, padding=True, truncation=True, max_length=limit, return_tensors="pt"
            )
            with torch.inference_mode():
                pooled = self._towers.text_model(**tokens.to(self._model.device)).pooler_output
                each = torch.nn.functional.normalize(self._towers.text_projection(pooled))
                mean = torch.nn.functional.normalize(each.view(len(new), len(_PROMPTS), -1).sum(dim=1))
            self._texts.update(zip(new, mean.float().cpu().numpy(), strict=True))
        return np.stack([self._texts[name] for name in names])
