"""OWL-ViT and OWLv2 as detectors, through transformers."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from groundmem.errors import Error, require
from groundmem.frame import Image
from groundmem.models.detector import Detections, Floats

DEFAULT = "google/owlvit-base-patch32"

_KEPT = 0.55
"""The share of an image's patches that is read on a CPU. The flattest are dropped, as in OWLv2's training."""
_MEAN, _SPREAD = np.array([0.4815, 0.4578, 0.4082], "f4"), np.array([0.2686, 0.2613, 0.2758], "f4")
_PROMPTS = ("a photo of a {}", "{}")
_REMEMBERED = 128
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
    """On a CPU its weights are 8-bit, and it skips the flat parts of an image.

    Args:
        name: an OWL-ViT or OWLv2 model on the Hugging Face hub, or a folder.
        device: by default a GPU, if there is one.
    """

    def __init__(self, name: str = DEFAULT, device: str | None = None) -> None:
        self.name, self._torch = name, require("torch", "vision")
        transformers = require("transformers", "vision")
        try:
            model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(
                name, use_safetensors=True
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as cause:
            raise Error(f"Cannot load the detector {name}: {str(cause).splitlines()[0]}") from cause
        if model.config.model_type not in ("owlvit", "owlv2"):
            raise Error(f"{name} is a {model.config.model_type} model. Name an OWL-ViT or an OWLv2.")
        self._model = model.to(device or ("cuda" if self._torch.cuda.is_available() else "cpu")).eval()
        self._towers = getattr(model, model.config.model_type)
        self._on_cpu = model.device.type == "cpu"
        if self._on_cpu:
            from groundmem.models.int8 import quantize  # It imports torch.

            quantize(self._towers.vision_model)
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
        """The image tower and the heads, on the patches that hold the most detail."""
        torch, model, tower = self._torch, self._model, self._towers.vision_model
        side, patch = tower.config.image_size, tower.config.patch_size
        square = (
            cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC) / np.float32(255) - _MEAN
        ) / _SPREAD
        detail = _detail(image, side // patch)
        kept = torch.from_numpy(
            np.argsort(-detail, kind="stable")[: round(len(detail) * (_KEPT if self._on_cpu else 1))]
        )
        with torch.inference_mode():
            tokens = tower.embeddings(torch.from_numpy(square).permute(2, 0, 1)[None].to(model.device))
            tokens = tower.pre_layernorm(torch.cat([tokens[:, :1], tokens[:, 1:][:, kept]], dim=1))
            tokens = tower.post_layernorm(tower.encoder(inputs_embeds=tokens)[0])[0]
            features, head = model.layer_norm(tokens[1:] * tokens[:1]), model.class_head
            centre, size = (
                (model.box_head(features) + model.box_bias.to(model.device)[kept]).sigmoid().split(2, 1)
            )
            boxes = torch.cat([centre - size / 2, centre + size / 2], dim=1).clamp(0, 1)
            looks = torch.nn.functional.normalize(head.dense0(features))
            parts = boxes, looks, head.logit_shift(features), head.elu(head.logit_scale(features)) + 1
        return Patches(*(part.float().cpu().numpy() for part in parts))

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


def _detail(image: Image, patches: int) -> Floats:
    """The variance in and around each patch, row by row."""
    cell = 8
    small = cv2.resize(image, (patches * cell,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    mean, square = (cv2.blur(values, (2 * cell, 2 * cell)) for values in (small, small**2))
    return np.asarray((square - mean**2).sum(axis=2)[cell // 2 :: cell, cell // 2 :: cell].ravel())
