"""The catalog's datasets. Both write atomically, so a killed run leaves the last whole files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd
from kedro.io import AbstractDataset

from superbag.core.writing import atomic_path, write_csv


class _AtPath(AbstractDataset):
    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.path = Path(filepath)
        self.metadata = metadata

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self.path)}


class CsvTable(_AtPath):
    def load(self) -> pd.DataFrame:
        return pd.read_csv(self.path)

    def save(self, data: pd.DataFrame) -> None:
        write_csv(data, self.path)


class FileFolder(_AtPath):
    """Files in one folder, as their contents by relative name. Figures of an earlier run are removed."""

    def load(self) -> dict[str, bytes]:
        return {
            path.relative_to(self.path).as_posix(): path.read_bytes()
            for path in self.path.rglob("*")
            if path.is_file()
        }

    def save(self, data: dict[str, bytes]) -> None:
        for name, content in data.items():
            with atomic_path(self.path / name) as temporary:
                temporary.write_bytes(content)
        for stale in set(self.path.glob("figures/*")) - {self.path / name for name in data}:
            stale.unlink()
