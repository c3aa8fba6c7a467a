"""How features are made, in a form that a model file can keep."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from superbag.core.errors import InputError
from superbag.core.writing import atomic_path
from superbag.features.cache import cache_folder
from superbag.features.embeddings import Embedder, fingerprint

# Raise this whenever extraction gives other numbers. A model's recipe goes on getting those of its version.
# Version 1 kept the rounding residue of flat pictures, and passed over an encoder's own preprocessing.
# Versions 1 and 2 stripped molecules of every metal.
_VERSION = 3


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["pictures", "documents", "molecules"]
    version: int = _VERSION
    regions: Literal["boxes", "segments", "tiles", "patches"] | None = None
    vocabulary: tuple[str, ...] | None = None
    embedding: str | None = None
    embedding_fingerprint: str | None = None

    def as_json(self) -> dict[str, Any]:
        """A model file keeps this, so an encoder's folder goes by its name and fingerprint, not its path."""
        fields = self.model_dump(mode="json", exclude_none=True)
        if self.embedding is not None and self.embedding != self.embedding_fingerprint:
            fields["embedding"] = Path(self.embedding).name
        return fields

    @property
    def embedder(self) -> Embedder:
        return Embedder(str(self.embedding), reads_settings=self.version > 1)

    @property
    def keeps_metals(self) -> bool:
        return self.version > 2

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
    if stored.get("version") not in range(1, _VERSION + 1):
        raise InputError(
            f"The model's features are of version {stored.get('version')}, and this superbag makes those up "
            f"to version {_VERSION}. Upgrade superbag, or train the model again."
        )
    trained = _parse(stored)
    if regions not in (None, trained.regions):
        raise InputError(f"regions={regions!r}, but the model was trained with regions={trained.regions!r}.")
    encoder = _embedding_fields(embedding) if embedding else _embedding_fields_of(trained)
    recipe = _parse({**stored, **encoder})
    if recipe.embedding_fingerprint != trained.embedding_fingerprint:
        raise InputError(
            f"{recipe.embedding} does not hold the embedding that the model was trained with"
            f" ({trained.embedding or 'none'}). Give its folder with embedding=."
        )
    return recipe


def _embedding_fields(embedding: str | Path | None) -> dict[str, str]:
    if embedding is None:
        return {}
    folder = Path(embedding).expanduser()
    name = str(folder.resolve() if folder.is_dir() else embedding)
    digest = fingerprint(name)
    if folder.is_dir():
        with suppress(OSError), atomic_path(_note_on(digest)) as temporary:  # or embedding= must say again
            temporary.write_bytes(os.fsencode(name))
    return {"embedding": name, "embedding_fingerprint": digest}


def _note_on(digest: str) -> Path:
    """Where this computer notes an encoder's folder."""
    return cache_folder() / "encoders" / hashlib.sha256(digest.encode()).hexdigest()


def _embedding_fields_of(trained: Recipe) -> dict[str, str]:
    """Its encoder where it was last read from, if it is still there; or else by the name in the recipe."""
    with suppress(OSError):
        place = os.fsdecode(_note_on(str(trained.embedding_fingerprint)).read_bytes())
        if (digest := fingerprint(place)) == trained.embedding_fingerprint:
            return {"embedding": str(Path(place).resolve()), "embedding_fingerprint": digest}
    return _embedding_fields(trained.embedding)


def _parse(fields: Mapping[str, Any]) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{problem['loc'][0]}={problem['input']!r} is not valid. {problem['msg']}."
        ) from error
