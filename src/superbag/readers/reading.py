"""``read_bags``: which reader a user's file, folder or DataFrame needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath
from superbag.readers.folders.bag_files import BAG_SUFFIXES
from superbag.readers.folders.bag_folders import read_bag_folder
from superbag.readers.formats.arff import read_arff
from superbag.readers.formats.c45 import read_c45
from superbag.readers.formats.mat import read_mat
from superbag.readers.formats.npz import read_npz
from superbag.readers.tables.reader import read_table
from superbag.readers.tables.sources import DELIMITED_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES

_READERS: dict[str, Callable[..., BagData]] = {
    **{suffix: read_table for suffix in (*DELIMITED_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)},
    ".arff": read_arff,
    ".data": read_c45,
    ".names": read_c45,
    ".mat": read_mat,
    ".npz": read_npz,
    **dict.fromkeys(BAG_SUFFIXES, read_bag_folder),
}
_COLUMN_OPTIONS = (
    "bag_column",
    "label_columns",
    "ignore_columns",
    "group_column",
    "weight_column",
    "label_separator",
)


def read_bags(
    source: FilePath | pd.DataFrame,
    *,
    bag_column: str | int | None = None,
    label_columns: str | int | Sequence[str | int] | None = None,
    ignore_columns: str | int | Sequence[str | int] | None = None,
    label_file: FilePath | None = None,
    label_separator: str | None = None,
    group_column: str | int | None = None,
    weight_column: str | int | None = None,
    on_label_conflict: str = "error",
    impute: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    labelled: bool = True,
    recipe: dict[str, Any] | None = None,
    regions: str | None = None,
    embedding: str | Path | None = None,
    text_column: str | int | None = None,
) -> BagData:
    """Read bags and their labels from a file, a folder or a DataFrame.

    Parameters
    ----------
    source : path or DataFrame
        A table with a row per instance (CSV, TSV, xlsx, Parquet); an ARFF, C4.5, MAT or NPZ file;
        a folder with an ``.npy`` or ``.h5`` file per bag; or a folder of pictures or documents.
    bag_column : str, optional
        The column of bag ids; ``bag`` or ``bag_id`` by default. Without a header, columns go by their
        number from 1, and the default layout is label, bag id, features.
    label_columns : str or list of str, optional
        One column of classes or of lists, or several of 0 and 1; ``label`` or ``class`` by default.
    ignore_columns : str or list of str, optional
        Columns that are not features.
    label_file : path, optional
        A table of bag ids and labels, or Mulan XML for an ARFF file.
    label_separator : str, optional
        What parts the labels of a list, as ";" does in ``cat;dog``.
    group_column : str, optional
        A column such as the patient, whose bags are always held out together.
    weight_column : str, optional
        How much each bag counts in training.
    on_label_conflict : {"error", "max", "majority", "first", "union"}
        What to do when the rows of a bag disagree on the label.
    impute : {"mean", "median", "zero"}, optional
        Fill in missing feature values, which are otherwise an error.
    decimal : {".", ","}, optional
        The decimal mark, needed only where the numbers leave it open.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    labelled : bool
        False for bags to predict: ``y`` is then None unless every bag has a label.
    recipe : dict, optional
        ``BagData.recipe`` of the training data, to treat this source alike.
    regions : {"boxes", "segments", "tiles"}, optional
        How a picture is cut into instances.
    embedding : str or path, optional
        A pretrained encoder for pictures or text.
    text_column : str, optional
        A table's column of documents, each of which becomes a bag of passages.

    Examples
    --------
    >>> table = pd.DataFrame({"bag": ["a", "b", "a"], "label": [1, 0, 1], "mass": [1.5, 2.0, 2.5]})
    >>> data = read_bags(table)
    >>> data.bags, data.y.tolist(), data.bag_ids.tolist()
    (Bags(2 bags, 3 instances, 1 features), [1, 0], ['a', 'b'])
    """
    options: dict[str, Any] = {
        "bag_column": bag_column,
        "label_columns": label_columns or None,
        "ignore_columns": ignore_columns or None,
        "label_file": label_file and Path(label_file).expanduser(),
        "label_separator": label_separator,
        "group_column": group_column,
        "weight_column": weight_column,
        "on_label_conflict": on_label_conflict,
        "impute": impute,
        "decimal": decimal,
        "sheet": sheet,
        "text_column": text_column,
        "labelled": labelled,
        "recipe": recipe,
    }

    def refuse(names: Collection[str]) -> None:
        given = {**options, "regions": regions, "embedding": embedding}
        for name in names:
            if given[name] is not None:
                called = "a DataFrame" if isinstance(source, pd.DataFrame) else source
                raise InputError(f"{name}= does not apply to {called}.")

    if isinstance(source, pd.DataFrame):
        reader, suffix = read_table, ""
    else:
        source = _existing(source)
        if source.is_dir() and _holds_media(source):
            from superbag.readers.folders.media import read_media_folder

            refuse(["text_column", "impute", "decimal", *([] if label_file else [*_COLUMN_OPTIONS, "sheet"])])
            options["recipe"] = _feature_recipe(recipe)
            return read_media_folder(source, regions=regions, embedding=embedding, **options)
        reader, suffix = _reader(source), source.suffix.lower()
    refuse(["regions"])
    if suffix not in WORKBOOK_SUFFIXES and (reader is read_table or label_file is None):
        refuse(["sheet"])
    if reader in (read_mat, read_npz) and label_file is None:
        refuse(["bag_column", "label_columns", "ignore_columns", "group_column", "weight_column"])
    if reader is not read_table:
        refuse(["text_column", "decimal"])
    if text_column is None and not (recipe or {}).get("columns", {}).get("text_column"):
        refuse(["embedding"])
    return reader(source, from_documents=partial(_from_documents, embedding, recipe), **options)


def _existing(source: Any) -> Path:
    try:
        path = Path(source).expanduser()
    except TypeError as error:
        raise InputError(
            f"Expected a path or a DataFrame; got {type(source).__name__}. "
            "Bags that are already arrays go straight to a model's fit."
        ) from error
    if not path.exists():
        raise InputError(f"{path}: There is no such file or folder.")
    return path


def _holds_media(folder: Path) -> bool:
    from superbag.readers.folders.media import is_media_folder

    return is_media_folder(folder)


def _reader(path: Path) -> Callable[..., BagData]:
    if path.is_dir():
        return read_bag_folder
    if path.suffix.lower() not in _READERS:
        raise InputError(
            f"{path}: Its extension is not one of {', '.join(_READERS)}. "
            "Unpack or convert it; for pictures or documents, give their folder."
        )
    return _READERS[path.suffix.lower()]


def _feature_recipe(recipe: dict[str, Any] | None) -> dict[str, Any] | None:
    """The recipe without what it remembers of a table's layout."""
    return None if recipe is None else {part: value for part, value in recipe.items() if part != "columns"}


def _from_documents(embedding: Any, recipe: dict[str, Any] | None, *documents: Any, **names: Any) -> BagData:
    from superbag.features.text import bags_from_documents

    return bags_from_documents(*documents, **names, embedding=embedding, recipe=_feature_recipe(recipe))
