"""Embeddings of crops and passages by pretrained models. Only this module needs the extra ``deep``."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.features.cache import file_digest

PICTURE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_CROP_SIDE = 112
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_MAX_TOKENS = 256
_BATCH = 32


def fingerprint(name: str) -> str:
    """What identifies a model: its name on the hub, or the content of its folder."""
    if not Path(name).is_dir():
        return name
    files = [
        file for file in sorted(Path(name).iterdir()) if file.suffix in (".json", ".safetensors", ".txt")
    ]
    return hashlib.sha256("".join(map(file_digest, files)).encode()).hexdigest()


class Embedder:
    """A model that is loaded at first use, so that cached features need neither it nor torch."""

    def __init__(self, name: str) -> None:
        self.name = name

    def embed_crops(self, crops: Sequence[Image.Image]) -> Array:
        """DINOv2's class token of each crop, resized to 112 x 112 pixels."""
        if not self._model.config.model_type.startswith("dinov2"):
            raise InputError(
                f"Pictures need a DINOv2 model, such as {PICTURE_MODEL}; {self.name} is not one."
            )
        vectors = []
        for start in range(0, len(crops), _BATCH):
            squares = [crop.resize((_CROP_SIDE, _CROP_SIDE)) for crop in crops[start : start + _BATCH]]
            pixels = (np.array(squares, np.float32) / 255 - _IMAGENET_MEAN) / _IMAGENET_STD
            vectors.append(self._states(pixel_values=pixels.transpose(0, 3, 1, 2))[:, 0].copy())
        return np.concatenate(vectors)

    def embed_passages(self, passages: Sequence[str]) -> Array:
        """The mean of the token states of each passage, cut at 256 tokens."""
        config = self._model.config
        if self._model.main_input_name != "input_ids" or config.is_encoder_decoder:
            raise InputError(f"Documents need a text encoder, such as {TEXT_MODEL}; {self.name} is not one.")
        distinct = sorted(dict.fromkeys(passages), key=len)  # passages of like length need little padding
        vectors: dict[str, Array] = {}
        for start in range(0, len(distinct), _BATCH):
            batch = distinct[start : start + _BATCH]
            tokens = self._tokenizer(
                batch, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="np"
            )
            real = tokens["attention_mask"][:, :, None].astype(np.float32)
            means = (self._states(**tokens) * real).sum(axis=1) / real.sum(axis=1)
            vectors.update(zip(batch, means, strict=True))
        return np.array([vectors[passage] for passage in passages])

    def _states(self, **inputs: Array) -> Array:
        import torch

        tensors = {name: torch.from_numpy(array).to(self._model.device) for name, array in inputs.items()}
        with torch.inference_mode():
            return self._model(**tensors).last_hidden_state.cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        try:
            import torch
            from transformers import AutoModel
        except ImportError as error:
            raise InputError(
                "Embeddings need torch and transformers: install superbag with its extra, 'superbag[deep]'."
            ) from error
        device = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
        return self._load(AutoModel, use_safetensors=True).float().eval().to(device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return self._load(AutoTokenizer)

    def _load(self, loader: Any, **options: Any) -> Any:
        try:
            return loader.from_pretrained(self.name, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The embedding {self.name} cannot be loaded. Give a model's name on the Hugging Face hub, "
                f"or a folder with its config.json and safetensors weights. ({error})"
            ) from error
