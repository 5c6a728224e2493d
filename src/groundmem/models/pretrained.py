"""Loading a pretrained model through transformers, and making its image tower fast on this processor."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from groundmem.errors import Error, require

Arithmetic = Literal["float", "bfloat16", "int8"]

_FAILURES = OSError, ValueError, TypeError
"""What transformers raises for a missing file depends on the file and the release."""


def _load(name: str, loader: Callable[..., Any], **options: Any) -> Any:
    """What is whole in the cache loads without asking the hub."""
    transformers = require("transformers", "vision")
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It warns of settings that the published models have.
    try:
        with suppress(*_FAILURES):
            return loader(name, local_files_only=True, **options)
        return loader(name, **options)
    except _FAILURES as cause:
        raise Error(f"Cannot load the model {name}: {str(cause).strip().splitlines()[0]}") from cause
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_tokenizer(name: str) -> Any:
    """A model's tokenizer. Where its files are missing, transformers 5 would silently make an empty one."""
    transformers = require("transformers", "vision")

    def whole(name: str, **options: bool) -> Any:
        transformers.utils.cached_file(name, "tokenizer_config.json", **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise OSError("its tokenizer's vocabulary is missing.")
        return tokenizer

    return _load(name, whole)


def load_model(kind: str, name: str, types: tuple[str, ...], device: str | None) -> Any:
    """A model of one of these `types`, on `device` or else on a GPU if there is one."""
    torch, transformers = require("torch", "vision"), require("transformers", "vision")
    if not transformers.is_torch_available():
        raise Error(
            f"transformers {transformers.__version__} cannot use torch {torch.__version__}. "
            "Upgrade torch, or pip install 'transformers<5'."
        )
    config = _load(name, transformers.AutoConfig.from_pretrained, trust_remote_code=False)
    if config.model_type not in types:
        raise Error(f"{name} is a {config.model_type} model, and one of {' or '.join(types)} is needed.")
    gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    model = _load(name, getattr(transformers, kind).from_pretrained, config=config, use_safetensors=True)
    return model.to(device or gpu or "cpu").eval()


def fastest_arithmetic() -> Arithmetic:
    """On a CPU. Native bfloat16 is as fast as 8 bits, and more exact."""
    has_bfloat16 = getattr(require("torch", "vision").cpu, "_is_avx512_bf16_supported", bool)
    return "bfloat16" if has_bfloat16() else "int8"


def accelerate(tower: Any, exact: bool = False) -> None:
    """Give a vision transformer on a CPU the fastest arithmetic, about 2.5 times as fast as floats.

    With `exact`, only products are rounded and never to 8 bits, which leaves a sixth of the error.
    """
    torch = require("torch", "vision")
    arithmetic = fastest_arithmetic() if next(tower.parameters()).device.type == "cpu" else "float"
    if arithmetic == "bfloat16" and exact:
        for layer in tower.encoder.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.bfloat16()
        tower.encoder.forward = torch.autocast("cpu", torch.bfloat16)(tower.encoder.forward)
    elif arithmetic == "bfloat16":
        tower.bfloat16()
    elif arithmetic == "int8" and not exact:
        from groundmem.models.int8 import quantize  # It imports torch.

        try:
            quantize(tower.encoder)
        except RuntimeError as error:  # Arm processors have no engine for it.
            logging.getLogger("groundmem").info("The models run in floats: %s", error)


def as_input(tower: Any, images: Any) -> Any:
    """A batch of HWC arrays, as a tower takes it."""
    weight = next(tower.parameters())
    return require("torch", "vision").from_numpy(images).permute(0, 3, 1, 2).to(weight.device, weight.dtype)
