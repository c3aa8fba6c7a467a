"""``read_bags``: which reader a user's file, folder or DataFrame needs."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, text_lines
from superbag.core.spelling import name_key
from superbag.features.pictures import PICTURE_SUFFIXES
from superbag.readers.folders.bag_files import BAG_SUFFIXES
from superbag.readers.folders.bag_folders import read_bag_folder
from superbag.readers.formats.arff import read_arff
from superbag.readers.formats.c45 import read_c45
from superbag.readers.formats.mat import read_mat
from superbag.readers.formats.npz import holds_one_bag, read_npz
from superbag.readers.formats.sdf import read_sdf
from superbag.readers.formats.smi import read_smi
from superbag.readers.leaks import LeakWarning, find_leaks
from superbag.readers.tables.delimited import refuse_svmlight
from superbag.readers.tables.reader import read_table
from superbag.readers.tables.sources import DELIMITED_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from superbag.tasks import CLASSIFICATION

_READERS: dict[str, Callable[..., BagData]] = {
    **{suffix: read_table for suffix in (*DELIMITED_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)},
    ".arff": read_arff,
    ".data": read_c45,
    ".names": read_c45,
    ".mat": read_mat,
    ".npz": read_npz,
    ".smi": read_smi,
    ".sdf": read_sdf,
    ".sd": read_sdf,
    **dict.fromkeys(BAG_SUFFIXES, read_bag_folder),
}
_LABEL_FILE_OPTIONS = ("bag_column", "label_columns", "group_column", "weight_column", "split_column")
_SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".libsvm", ".data", ".dat", ".txt")
_DOCUMENT_SUFFIXES = (".txt", ".md")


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
    split_column: str | int | None = None,
    split_file: FilePath | None = None,
    coordinate_columns: Sequence[str | int] | None = None,
    merge_groups: bool = False,
    skip_bad: bool = False,
    task: str | None = None,
    smiles_column: str | int | None = None,
) -> BagData:
    """Read bags and their labels from a file, a folder or a DataFrame.

    Parameters
    ----------
    source : path or DataFrame
        A table with a row per instance (CSV, TSV, xlsx, Parquet); an ARFF, C4.5, MAT or NPZ file; molecules
        as a table, ``.smi`` or SDF;
        a folder with a file per bag (``.npy``, ``.npz``, ``.h5``, ``.pt``, ``.csv``); or a folder of pictures
        or documents. For prediction it may be the file of one bag.
    bag_column : str, optional
        The column of bag ids; ``bag`` or ``bag_id`` by default. Without a header, columns go by their
        number from 1, and the default layout is label, bag id, features.
    label_columns : str or list of str, optional
        One column of classes or of lists, or several of 0 and 1; ``label`` or ``class`` by default.
    ignore_columns : str or list of str, optional
        Columns that are not features.
    label_file : path, optional
        A table of labels by bag or by patient, a folder of them, COCO JSON, or Mulan XML for an ARFF file.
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
    regions : {"boxes", "segments", "tiles", "patches"}, optional
        How a picture is cut into instances. With "patches", a folder of pictures is one bag.
    embedding : str or path, optional
        A pretrained encoder for pictures or text.
    text_column : str, optional
        A table's column of documents, each of which becomes a bag of passages.
    split_column : str, optional
        A column of train, val and test; ``split`` by default. It sets ``BagData.is_test``.
    split_file : path, optional
        The same in a file of its own, such as CLAM's.
    coordinate_columns : list of two str, optional
        A table's x and y, for heat maps. They are no features.
    merge_groups : bool
        Make one bag of each group, such as a patient's slides.
    skip_bad : bool
        Leave out empty, unlabelled and damaged items, with a warning. ``BagData.left_out`` lists them.
    task : {"classification", "regression"}, optional
        With "regression" the labels are numbers, in one column or in several, where some may be missing.
        The default is the recipe's task, or else "classification".
    smiles_column : str, optional
        A table's column of molecules, each of which becomes a bag of conformers. It needs the extra ``chem``.
        ``group_column="scaffold"`` then computes Murcko scaffolds, unless the table has such a column.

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
        "split_column": split_column,
        "split_file": split_file and Path(split_file).expanduser(),
        "coordinate_columns": coordinate_columns or None,
        "merge_groups": merge_groups,
        "skip_bad": skip_bad,
        "task": (recipe or {}).get("task", CLASSIFICATION) if task is None else task,
        "smiles_column": smiles_column,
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
        reader, suffix, place = read_table, "", ""
    else:
        source = _existing(source)
        if source.suffix.lower() == ".json" and source.is_file():
            source, options["label_file"] = _pictures_of_coco_file(source), source
        suffix, place = source.suffix.lower(), os.path.abspath(source)
        if _is_media(source, recipe or {}, text_column):
            from superbag.readers.folders.media import read_media_folder

            refuse(["text_column", "smiles_column", "impute", "decimal", "coordinate_columns"])
            refuse([] if label_file else [*_LABEL_FILE_OPTIONS, "ignore_columns", "label_separator", "sheet"])
            options["recipe"] = _feature_recipe(recipe)
            return replace(
                read_media_folder(source, regions=regions, embedding=embedding, **options), source=place
            )
        reader = _reader(source, options)
    refuse(["regions"])
    if suffix not in WORKBOOK_SUFFIXES and (reader is read_table or label_file is None):
        refuse(["sheet"])
    if reader in (read_mat, read_npz):
        refuse(["coordinate_columns", *(_LABEL_FILE_OPTIONS if label_file is None else [])])
    if reader is not read_table:
        refuse(
            ["text_column"] if reader in (read_bag_folder, read_smi, read_sdf) else ["text_column", "decimal"]
        )
    if reader not in (read_table, read_smi) or text_column is not None:
        refuse(["smiles_column"])
    if text_column is None and not (recipe or {}).get("columns", {}).get("text_column"):
        refuse(["embedding"])
    data = reader(source, from_documents=partial(_from_documents, embedding, recipe), **options)
    if labelled and recipe is None:  # under a recipe the features are settled
        for leak in find_leaks(data):
            warnings.warn(leak, LeakWarning, stacklevel=2)
    return replace(data, source=place)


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


def _pictures_of_coco_file(path: Path) -> Path:
    from superbag.features.annotations import read_coco

    if read_coco(path) is None:
        raise InputError(f"{path}: JSON is read only as COCO annotations. Save the bags as a table.")
    folder = path.absolute().parent
    return folder.parent if folder.name.lower() == "annotations" else folder


def _is_media(source: Path, recipe: dict[str, Any], text_column: str | int | None) -> bool:
    from superbag.readers.folders.media import is_media_folder

    suffix = source.suffix.lower()
    if source.is_dir():
        return is_media_folder(source)
    is_document = suffix in _DOCUMENT_SUFFIXES and recipe.get("kind") == "documents" and text_column is None
    if is_document and (columns := recipe.get("columns")):  # it may be a table, as the training file was
        with blaming(source):
            header = re.split(r"[\t,;|]", next(text_lines(source), ""))
        is_document = name_key(columns["text_column"][0]) not in (
            name_key(name.strip('"\n')) for name in header
        )
    return is_document or suffix in PICTURE_SUFFIXES or suffix == ".md"


def _reader(path: Path, options: dict[str, Any]) -> Callable[..., BagData]:
    suffix, recipe = path.suffix.lower(), options["recipe"] or {}
    if path.is_dir():
        return read_bag_folder
    if suffix in _SVMLIGHT_SUFFIXES:
        with blaming(path):
            refuse_svmlight(path)
    if suffix not in _READERS:
        raise InputError(
            f"{path}: Its extension is not one of {', '.join(_READERS)}. "
            "Unpack or convert it; for pictures or documents, give their folder."
        )
    is_bag_table = _READERS[suffix] is read_table and "bag_tables" in recipe and options["bag_column"] is None
    is_bag_archive = suffix == ".npz" and not options["labelled"] and holds_one_bag(path)
    return read_bag_folder if is_bag_table or is_bag_archive else _READERS[suffix]


def _feature_recipe(recipe: dict[str, Any] | None) -> dict[str, Any] | None:
    """The recipe without what it remembers of a table's layout."""
    return None if recipe is None else {part: value for part, value in recipe.items() if part != "columns"}


def _from_documents(embedding: Any, recipe: dict[str, Any] | None, *documents: Any, **names: Any) -> BagData:
    from superbag.features.text import bags_from_documents

    return bags_from_documents(*documents, **names, embedding=embedding, recipe=_feature_recipe(recipe))
