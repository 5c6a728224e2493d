"""Loading a pretrained model through transformers, and making its image tower fast on this processor."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from groundmem.errors import Error, require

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


def has_bfloat16() -> bool:
    """Whether this CPU computes in bfloat16, which is then about 2.5 times as fast as floats."""
    return bool(getattr(require("torch", "vision").cpu, "_is_avx512_bf16_supported", bool)())


def accelerate(tower: Any, exact: bool = False) -> None:
    """Run a vision transformer in bfloat16, if it is on a CPU that has it. 8 bits would change verdicts.

    With `exact`, only products are rounded, which leaves a sixth of the error.
    """
    torch = require("torch", "vision")
    if next(tower.parameters()).device.type != "cpu" or not has_bfloat16():
        return
    if exact:
        for layer in tower.encoder.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.bfloat16()
        tower.encoder.forward = torch.autocast("cpu", torch.bfloat16)(tower.encoder.forward)
    else:
        tower.bfloat16()


def as_input(tower: Any, images: Any) -> Any:
    """A batch of HWC arrays, as a tower takes it."""
    weight = next(tower.parameters())
    return require("torch", "vision").from_numpy(images).permute(0, 3, 1, 2).to(weight.device, weight.dtype)
