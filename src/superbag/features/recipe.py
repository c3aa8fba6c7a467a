"""How features are made, in a form that a model file can keep."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from superbag.core.errors import InputError
from superbag.features.embeddings import fingerprint

# Raise this whenever extraction gives other numbers: it retires cache entries and older models' recipes.
VERSION = 1


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["pictures", "documents", "molecules"]
    version: int = VERSION
    regions: Literal["boxes", "segments", "tiles", "patches"] | None = None
    vocabulary: tuple[str, ...] | None = None
    embedding: str | None = None
    embedding_fingerprint: str | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @property
    def cache_key(self) -> tuple[Any, ...]:
        return self.kind, self.version, self.regions, self.embedding_fingerprint


def settle_recipe(
    kind: str,
    stored: Mapping[str, Any] | None,
    *,
    regions: str | None = None,
    embedding: str | Path | None = None,
) -> Recipe:
    """A new recipe from the options, or the stored one, which the options may not contradict.

    ``embedding`` may name another folder that holds the stored recipe's model.
    """
    if stored is None:
        return _parse({"kind": kind, "regions": regions, **_embedding_fields(embedding)})
    if stored.get("kind") != kind:
        raise InputError(
            f"These are {kind}, but the model was trained on {stored.get('kind', 'other data')}."
        )
    if stored.get("version") != VERSION:
        raise InputError(
            f"The model's features are of version {stored.get('version')}, and this superbag makes version "
            f"{VERSION}. Train the model again."
        )
    trained = _parse(stored)
    if regions not in (None, trained.regions):
        raise InputError(f"regions={regions!r}, but the model was trained with regions={trained.regions!r}.")
    recipe = _parse({**stored, **_embedding_fields(embedding or trained.embedding)})
    if recipe.embedding_fingerprint != trained.embedding_fingerprint:
        raise InputError(
            f"{recipe.embedding} does not hold the embedding that the model was trained with"
            f" ({trained.embedding or 'none'})."
        )
    return recipe


def _embedding_fields(embedding: str | Path | None) -> dict[str, str]:
    if embedding is None:
        return {}
    folder = Path(embedding).expanduser()
    name = str(folder.resolve() if folder.is_dir() else embedding)
    return {"embedding": name, "embedding_fingerprint": fingerprint(name)}


def _parse(fields: Mapping[str, Any]) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{problem['loc'][0]}={problem['input']!r} is not valid. {problem['msg']}."
        ) from error
