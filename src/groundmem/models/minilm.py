"""Sentence vectors from all-MiniLM-L6-v2, on ONNX Runtime and so without torch."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from groundmem.errors import Error, require

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
_MAX_TOKENS = 256
"""What the model's makers cut a text to."""
_BATCH = 32


class MiniLM:
    """Turns texts into unit vectors. The model, 90 MB, comes from the Hugging Face hub on first use."""

    size = 384

    def __init__(self) -> None:
        runtime, tokenizers = require("onnxruntime", "text"), require("tokenizers", "text")
        self._tokenizer = tokenizers.Tokenizer.from_file(_download("tokenizer.json"))
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.enable_padding()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores belong to the robot.
        self._session = runtime.InferenceSession(
            _download("onnx/model.onnx"), options, ["CPUExecutionProvider"]
        )

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text: the mean of its tokens' vectors, scaled to length 1."""
        vectors = np.empty((len(texts), self.size), np.float32)
        by_length = np.argsort([len(text) for text in texts])  # Batches of like lengths need less padding.
        for start in range(0, len(texts), _BATCH):
            rows = by_length[start : start + _BATCH]
            encoded = self._tokenizer.encode_batch([texts[row] for row in rows])
            ids = np.array([one.ids for one in encoded], np.int64)
            mask = np.array([one.attention_mask for one in encoded], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            vectors[rows] = (self._session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def _download(name: str) -> str:
    """A file that is in the cache is used without asking the hub, so a robot can be offline."""
    hub = require("huggingface_hub", "text")
    with suppress(OSError):
        return str(hub.hf_hub_download(REPOSITORY, name, local_files_only=True))
    try:
        return str(hub.hf_hub_download(REPOSITORY, name))
    except OSError as cause:
        reason = str(cause).partition("\n")[0]
        raise Error(f"Cannot download the sentence encoder {REPOSITORY}: {reason}") from cause
