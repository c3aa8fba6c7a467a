"""Embeddings of crops and passages by pretrained models. Only this module needs the extra ``deep``."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.features.cache import file_digest

PICTURE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_CROP_SIDE = 112
# What DINOv2 was trained with, for a folder that does not say.
_IMAGENET: dict[str, Any] = {
    "rescale_factor": 1 / 255,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
_UNUSED_WEIGHTS = ("pooler.", "embeddings.mask_token")  # a model may lack these, which no embedding needs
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
    """A model that is loaded at first use, so that cached features need neither it nor torch.

    Without ``reads_settings`` it passes over the model's own preprocessing, as features of version 1 did.
    """

    def __init__(self, name: str, *, reads_settings: bool = True) -> None:
        self.name, self.reads_settings = name, reads_settings

    def embed_crops(self, crops: Sequence[Image.Image]) -> Array:
        """DINOv2's class token of each crop, resized to 112 x 112 pixels."""
        if not self._model.config.model_type.startswith("dinov2"):
            raise InputError(
                f"Pictures need a DINOv2 model, such as {PICTURE_MODEL}; {self.name} is not one."
            )
        vectors, (white, mean, deviation) = [], self._pixel_scaling
        for start in range(0, len(crops), _BATCH):
            squares = [crop.resize((_CROP_SIDE, _CROP_SIDE)) for crop in crops[start : start + _BATCH]]
            pixels = (np.array(squares, np.float32) / white - mean) / deviation
            vectors.append(self._states(pixel_values=pixels.transpose(0, 3, 1, 2))[:, 0].copy())
        return np.concatenate(vectors)

    def embed_passages(self, passages: Sequence[str]) -> Array:
        """The mean of the token states of each passage, cut at 256 tokens or at the model's limit."""
        config = self._model.config
        if self._model.main_input_name != "input_ids" or config.is_encoder_decoder:
            raise InputError(f"Documents need a text encoder, such as {TEXT_MODEL}; {self.name} is not one.")
        distinct = sorted(dict.fromkeys(passages), key=len)  # passages of like length need little padding
        vectors: dict[str, Array] = {}
        for start in range(0, len(distinct), _BATCH):
            batch = distinct[start : start + _BATCH]
            tokens = self._tokenizer(
                batch, padding=True, truncation=True, max_length=self._max_tokens, return_tensors="np"
            )
            real = tokens["attention_mask"][:, :, None].astype(np.float32)
            means = (self._states(**tokens) * real).sum(axis=1) / real.sum(axis=1)
            vectors.update(zip(batch, means, strict=True))
        return np.array([vectors[passage] for passage in passages])

    @cached_property
    def _pixel_scaling(self) -> list[Array]:
        """What a pixel's value is divided by, and then the mean and the deviation."""
        settings = _IMAGENET | self._settings("preprocessor_config.json")
        if not settings.get("do_rescale", True):
            settings["rescale_factor"] = 1
        if not settings.get("do_normalize", True):
            settings["image_mean"], settings["image_std"] = 0, 1
        values = 1 / settings["rescale_factor"], settings["image_mean"], settings["image_std"]
        return [np.array(value, np.float32) for value in values]

    @cached_property
    def _max_tokens(self) -> int:
        limits = [_MAX_TOKENS, self._settings("sentence_bert_config.json").get("max_seq_length")]
        if self.reads_settings:
            limits.append(self._tokenizer.model_max_length)
        if positions := getattr(self._model.config, "max_position_embeddings", None):
            # RoBERTa and its kin count positions from past their padding token.
            padding = getattr(getattr(self._model, "embeddings", None), "padding_idx", None)
            limits.append(positions if padding is None else positions - padding - 1)
        return int(min(limit for limit in limits if limit is not None and limit > 0))

    def _settings(self, file_name: str) -> dict[str, Any]:
        """One of the model's JSON files; nothing if it has none such."""
        from transformers.utils import cached_file

        if not self.reads_settings:
            return {}
        try:
            path = cached_file(self.name, file_name)
        except OSError:
            return {}
        with self._loading():
            return json.loads(Path(str(path)).read_bytes())

    def _states(self, **inputs: Array) -> Array:
        import torch

        tensors = {name: torch.from_numpy(array).to(self._model.device) for name, array in inputs.items()}
        with torch.inference_mode():
            return self._model(**tensors).last_hidden_state.cpu().numpy()

    @cached_property
    def _model(self) -> Any:
        # Or transformers asks a service on the hub to convert a model that lacks safetensors weights.
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "true"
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
        with self._loading():
            model, report = AutoModel.from_pretrained(
                self.name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        # transformers would draw these at random.
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith(_UNUSED_WEIGHTS)):
            raise InputError(
                f"The weights of the embedding {self.name} do not fit its config.json: {len(missing)} are "
                f"missing, such as {listed(missing, 2)}. Save the encoder itself, with save_pretrained."
            )
        return model.float().eval().to(device)

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with self._loading():
            tokenizer = AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
        # Without its files, transformers makes one that takes every word for unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(
                f"The embedding {self.name} lacks its tokenizer. Save that into the same folder."
            )
        if len(tokenizer) > self._model.get_input_embeddings().num_embeddings:
            raise InputError(
                f"The tokenizer of the embedding {self.name} is not its own: it has more tokens."
            )
        return tokenizer

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged file raises the errors of several libraries
            raise InputError(
                f"The embedding {self.name} cannot be loaded. Give a model's name on the Hugging Face hub, "
                f"or a folder with its config.json, safetensors weights and any tokenizer. ({error})"
            ) from error
