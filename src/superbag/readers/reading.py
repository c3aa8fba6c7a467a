"""``read_bags``: the formats, and which of them a user's file, folder or DataFrame is in."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.errors import InputError, Note
from superbag.core.files import FilePath, blaming, text_lines, unpacked_name
from superbag.features.pictures import PICTURE_SUFFIXES
from superbag.readers.finishing import finish
from superbag.readers.folders.bag_files import BAG_SUFFIXES
from superbag.readers.folders.bag_folders import read_bag_file, read_cohort
from superbag.readers.folders.cohorts import Cohort, plan_folder, plan_media
from superbag.readers.folders.contents import Contents
from superbag.readers.folders.cytometry import check_is_transformed, read_fcs_cohort, read_fcs_file
from superbag.readers.formats.arff import read_arff
from superbag.readers.formats.arrays import holds_one_bag, read_npz
from superbag.readers.formats.c45 import read_c45
from superbag.readers.formats.fcs import FCS_SUFFIX
from superbag.readers.formats.h5ad import read_h5ad
from superbag.readers.formats.mat import read_mat
from superbag.readers.formats.molecules import read_sdf, read_smi
from superbag.readers.leaks import LeakWarning
from superbag.readers.long_tables import read_table
from superbag.readers.options import ReadOptions
from superbag.readers.tables.delimited import refuse_svmlight
from superbag.readers.tables.headers import has_known_name
from superbag.readers.tables.sources import DELIMITED_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from superbag.tasks import CLASSIFICATION


class Format(NamedTuple):
    """``options`` are those that it takes, beyond the ones that all do. Text may be compressed."""

    suffixes: tuple[str, ...]
    read: Callable[[Any, ReadOptions], BagData]
    options: tuple[str, ...]
    is_text: bool = False


def _read_media(found: Contents, options: ReadOptions) -> BagData:
    from superbag.readers.folders.media import read_media  # slow to import

    return read_media(found, options)


_OF_LABELS = (
    "bag_column",
    "label_columns",
    "group_column",
    "weight_column",
    "ignore_columns",
    "label_separator",
)
_OF_ARRAYS = ("ignore_columns", "keep_columns", "label_separator", "impute")
_OF_BAG_FILES = (*_OF_LABELS, *_OF_ARRAYS, "split_column", "coordinate_columns", "decimal")
_OF_COLUMNS = (*_OF_LABELS, *_OF_ARRAYS, "split_column", "coordinate_columns", "annotation_column")
_OF_TABLES = (*_OF_COLUMNS, "decimal", "text_column", "smiles_column", "embedding")
_TABLE = Format(DELIMITED_SUFFIXES, read_table, _OF_TABLES, is_text=True)
_BAG_FILE = Format(BAG_SUFFIXES, read_bag_file, _OF_BAG_FILES)
_BAG_ARCHIVE = _BAG_FILE._replace(suffixes=(".npz",))
_BAG_TABLE = Format((), read_bag_file, (*_OF_BAG_FILES, "annotation_column"))
_FCS = Format((FCS_SUFFIX,), read_fcs_file, (*_BAG_TABLE.options, "cofactor", "compensated"))
_MEDIA = Format((), _read_media, ("regions", "embedding"))
FORMATS = (
    _TABLE,
    Format(WORKBOOK_SUFFIXES, read_table, (*_OF_TABLES, "sheet")),
    Format(PARQUET_SUFFIXES, read_table, _OF_TABLES),
    Format((".arff",), read_arff, _OF_COLUMNS, is_text=True),
    Format((".data", ".names"), read_c45, _OF_COLUMNS),
    Format((".mat",), read_mat, _OF_ARRAYS),
    Format((".npz",), read_npz, _OF_ARRAYS),
    Format((".h5ad",), read_h5ad, (*_OF_COLUMNS, "matrix")),
    Format((".smi", ".cxsmiles"), read_smi, (*_OF_COLUMNS, "decimal", "smiles_column"), is_text=True),
    Format((".sdf", ".sd"), read_sdf, (*_OF_COLUMNS, "decimal"), is_text=True),
    _BAG_FILE,
    _FCS,
)
_SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".libsvm", ".data", ".dat", ".txt")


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
    keep_columns: str | int | Sequence[str | int] | None = None,
    keep_labels: str | Sequence[str] | None = None,
    annotation_column: str | int | None = None,
    cofactor: float | None = None,
    compensated: bool = False,
    matrix: str | None = None,
    covariate_columns: str | Sequence[str] | None = None,
    event_values: str | int | Sequence[str | int] | None = None,
    classes: Sequence[Any] | None = None,
) -> BagData:
    """Read bags and their labels from a file, a folder or a DataFrame.

    Each column and each kind of file gets one role, which ``BagData.recipe["plan"]`` lists with its reason.

    Parameters
    ----------
    source : path or DataFrame
        A table with a row per instance (CSV, TSV, xlsx, Parquet); an ARFF, C4.5, MAT, NPZ or AnnData file;
        molecules as a table, ``.smi`` or SDF;
        a folder with a file per bag (``.npy``, ``.npz``, ``.h5``, ``.pt``, ``.csv``, ``.fcs``); or a folder
        of pictures or documents. For prediction it may be the file of one bag.
    bag_column : str, optional
        The column of bag ids; ``bag`` or ``bag_id`` by default. Without a header, columns go by their
        number from 1, and the default layout is label, bag id, features.
    label_columns : str or list of str, optional
        One column of classes or of lists, or several of 0 and 1; ``label`` or ``class`` by default. An empty
        cell among several is a label that the bag was not tested for. For survival, the time and the event.
    ignore_columns : str or list of str, optional
        Columns that are not features.
    label_file : path, optional
        A table of labels by bag or by patient, a folder of them, COCO JSON, or Mulan XML for an ARFF file.
    label_separator : str, optional
        What parts the labels of a list, as ";" does in ``cat;dog``.
    group_column : str or False, optional
        A column such as the site, whose bags are always held out together. The default is a column of
        patients in which some have several bags. False gives no groups.
    weight_column : str, optional
        How much each bag counts in training.
    on_label_conflict : {"error", "max", "majority", "first", "union", "mean", "median"}
        What to do when the rows of a bag disagree on the label, as replicates do.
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
    split_column : str or False, optional
        A column of train, val and test; ``split`` by default. It sets ``BagData.is_test``.
        False gives no split.
    split_file : path, optional
        The same in a file of its own, such as CLAM's.
    coordinate_columns : list of two str, optional
        A table's x and y, for heat maps. They are no features.
    merge_groups : bool
        Make one bag of each group, such as a patient's slides.
    skip_bad : bool
        Leave out empty, unlabelled and damaged items, with a warning. ``BagData.left_out`` lists them.
    task : {"classification", "regression", "ordinal", "survival"}, optional
        With "regression" the labels are numbers, in one column or in several, where some may be missing.
        With "ordinal" they are grades, and with "survival" a time and an event.
        The default is the recipe's task, or else "classification".
    smiles_column : str, optional
        A table's column of molecules, each of which becomes a bag of conformers. It needs the extra ``chem``.
        ``group_column="scaffold"`` then computes Murcko scaffolds, unless the table has such a column.
    keep_columns : str or list of str, optional
        Columns that are features although they look like counters, ids, patients or copies of the label.
    keep_labels : str or list of str, optional
        Labels that are classes as written, although they look missing (``NA``) or alike (``Aa``, ``AA``).
    annotation_column : str, optional
        A column that describes each instance, such as its cell type. It fills ``BagData.annotations``,
        and is no feature unless the ``recipe`` has it as one.
    cofactor : float, optional
        The values of FCS files become asinh(x / cofactor), or stay as they are with 0. The default is the
        recipe's, or else 5 for mass and 150 for flow cytometry, and 0 if they look transformed already.
    compensated : bool
        The FCS files are compensated already, so their spillover matrices are not applied.
    matrix : str, optional
        The features of an AnnData file: "X", "raw", or the name of a layer or of an ``obsm`` entry, such as
        "X_pca". The default is the recipe's, or else "X".
    covariate_columns : str or list of str, optional
        Columns of the table or the label file that describe whole bags, such as age and sex. They may be
        text or missing, and fill ``BagData.covariates``. Those of the ``recipe`` are read in any case.
    event_values : str or list of str, optional
        For survival, the values that mean that the event happened, where the column leaves that open.
    classes : list, optional
        For an ordinal task, the grades from the lowest to the highest. Numbers need none.

    Examples
    --------
    >>> table = pd.DataFrame({"bag": ["a", "b", "a"], "label": [1, 0, 1], "mass": [1.5, 2.0, 2.5]})
    >>> data = read_bags(table)
    >>> data.bags, data.y.tolist(), data.bag_ids.tolist()
    (Bags(2 bags, 3 instances, 1 features), [1, 0], ['a', 'b'])
    """
    given = {name: value for name, value in locals().items() if name != "source"}  # the arguments
    given["classes"] = None if classes is None else np.ravel(classes).tolist()
    given |= {name: None for name, value in given.items() if isinstance(value, list | tuple) and not value}
    given |= {name: Path(given[name]).expanduser() for name in ("label_file", "split_file") if given[name]}
    given["task"] = (recipe or {}).get("task", CLASSIFICATION) if task is None else task
    given["keep_labels"] = given["keep_labels"] or (recipe or {}).get("keep_labels")
    options = ReadOptions(**given)
    path = None if isinstance(source, pd.DataFrame) else _existing(source)
    if path is not None and path.suffix.lower() == ".json" and path.is_file():
        path, options = _pictures_of_coco_file(path), replace(options, label_file=path)
    with blaming(path or "The DataFrame"):
        found, chosen = (source, _TABLE) if path is None else _format_of(path, options)
        _check_options_apply(chosen, options)
        data = finish(chosen.read(found, options), options)
        check_is_transformed(data, options)
    for finding in data.findings:
        warnings.warn(finding, LeakWarning, stacklevel=2)
    return replace(data, source="" if path is None else os.path.abspath(path))


def read_and_tell(source: FilePath, **options: Any) -> BagData:
    """For the commands, which also say what was decided unasked."""
    data = read_bags(source, **options)
    for note in data.notes:
        warnings.warn(note, Note, stacklevel=2)
    return data


def _check_options_apply(chosen: Format, options: ReadOptions) -> None:
    taken = {*chosen.options, *(["split_column"] if options.split_file else [])}
    if options.label_file is not None:
        is_workbook = Path(options.label_file).suffix.lower() in WORKBOOK_SUFFIXES
        taken |= {*_OF_LABELS, "split_column", "decimal", *(["sheet"] if is_workbook else [])}
    for name in sorted({name for each in (*FORMATS, _MEDIA) for name in each.options} - taken):
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise InputError(f"{name}= does not apply to it.")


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


def _format_of(path: Path, options: ReadOptions) -> tuple[Any, Format]:
    """What the format's reader takes, and the format."""
    if path.is_dir():
        found = plan_folder(path, options)
        if not isinstance(found, Cohort):
            return found, _MEDIA
        if found.files[0].suffix.lower() == FCS_SUFFIX:
            return found, _FCS._replace(read=read_fcs_cohort)
        return found, _format_of_bag(found.files[0])._replace(read=read_cohort)
    suffix, is_packed = unpacked_name(path).suffix.lower(), unpacked_name(path) != path
    if not is_packed and (
        suffix in (*PICTURE_SUFFIXES, ".md") or (suffix == ".txt" and _is_document(path, options))
    ):
        return plan_media(Contents.of_one(path), options), _MEDIA
    if is_packed and not suffix:
        return path, _TABLE
    if suffix in _SVMLIGHT_SUFFIXES:
        refuse_svmlight(path)
    chosen = next(
        (each for each in FORMATS if suffix in each.suffixes and (each.is_text or not is_packed)), None
    )
    if chosen is None:
        raise InputError(
            f"Its extension is not one of {', '.join(name for each in FORMATS for name in each.suffixes)}. "
            "Unpack or convert it; for pictures or documents, give their folder."
        )
    is_bag_table = (
        chosen.read is read_table and options.remembered("bag_tables") and options.bag_column is None
    )
    is_bag_archive = suffix == ".npz" and not options.labelled and holds_one_bag(path)
    return path, _format_of_bag(path) if is_bag_table or is_bag_archive else chosen


def _format_of_bag(path: Path) -> Format:
    """For a file that holds one bag."""
    return next(
        (each for each in (_BAG_FILE, _BAG_ARCHIVE) if path.suffix.lower() in each.suffixes), _BAG_TABLE
    )


def _is_document(path: Path, options: ReadOptions) -> bool:
    """For a model of documents, unless it is a table of them, as the training file may have been."""
    if (options.recipe or {}).get("kind") != "documents" or options.text_column is not None:
        return False
    header = [name.strip('"\n') for name in re.split(r"[\t,;|]", next(text_lines(path), ""))]
    return not has_known_name(header, options.remembered("columns").get("text_column", ()))
