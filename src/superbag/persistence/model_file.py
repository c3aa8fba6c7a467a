"""Model files: a zip archive of a JSON document and ``.npy`` arrays. Opening one runs no code from it."""

from __future__ import annotations

import json
import warnings
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from superbag import __version__
from superbag.core import limits
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import FilePath, blaming, decoding
from superbag.core.outputs import MODEL, MODEL_DOCUMENT, check_replaceable
from superbag.core.resources import require_memory
from superbag.core.writing import atomic_path
from superbag.estimators.bag_estimator import BagEstimator
from superbag.estimators.model import BagModel
from superbag.estimators.registry import as_model
from superbag.persistence.migrations import upgrade
from superbag.persistence.model_state import Encoder, decode

FORMAT_VERSION = 8
_MAX_DOCUMENT_BYTES = 256 * limits.MIB


def save_model(model: Pipeline | BagEstimator, path: FilePath, *, force: bool = False) -> None:
    """Write a fitted model, whole or not at all. The training bags' ids and groups are kept only as digests.

    Parameters
    ----------
    model
        From ``make_method``, or one of superbag's estimators. Fit it on what ``read_bags`` returns, as in
        ``make_method("auto").fit(data)``, for the file to keep the recipe.
    path
        Any name; ``.superbag`` is the usual extension.
    force : bool
        Replace a file that is no model.
    """
    estimator = as_model(model)[-1]
    if not isinstance(estimator, BagEstimator):
        raise InputError(
            f"Expected one of superbag's classifiers or regressors; got {type(estimator).__name__}."
        )
    try:
        check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError("The model is not fitted. Call its fit before saving it.") from error
    if not force:
        check_replaceable(Path(path).expanduser(), MODEL)
    encode = Encoder()
    state = encode(as_model(model).without_names() if isinstance(model, Pipeline) else model)
    document = {"format_version": FORMAT_VERSION, "written_by": __version__, "model": state}
    # Not compressed, so that no honest model can look like an archive bomb.
    with atomic_path(Path(path).expanduser()) as temporary, ZipFile(temporary, "w") as archive:
        archive.writestr(ZipInfo(MODEL_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(encode.arrays):
            with archive.open(ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: FilePath) -> Any:
    """The model that :func:`save_model` or ``superbag train`` wrote, ready to predict.

    A file that is cut short, damaged, of another kind or of a newer format raises ``InputError``.
    """
    file = Path(path).expanduser()
    with blaming(path):
        _check_is_archive(file)
        with decoding("a superbag model"), ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked_size(file, unpacked)
            require_memory(unpacked, "Opening it", "Free some memory.")

            @cache
            def array(number: int) -> Array:
                with archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            model = decode(_read_model(archive), array)
            _try_out(as_model(model))
    return model


def _check_is_archive(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(2)
    if not b"PK".startswith(start):
        raise InputError("It is not a superbag model file. `superbag train` and save_model write those.")
    if not is_zipfile(file):
        raise InputError("It is truncated: the end of the file is missing. Copy it again, or train again.")


def _read_model(archive: ZipFile) -> Any:
    """The model's JSON values, in today's format."""
    if MODEL_DOCUMENT not in archive.namelist():
        raise InputError(f"It is a zip archive, but not a superbag model file: it lacks {MODEL_DOCUMENT}.")
    limits.check_count(archive.getinfo(MODEL_DOCUMENT).file_size, _MAX_DOCUMENT_BYTES, "bytes of JSON")
    document = json.loads(archive.read(MODEL_DOCUMENT))
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"It has the newer format version {document['format_version']}, from superbag "
            f"{document.get('written_by')}. This is superbag {__version__}, which reads up to version "
            f"{FORMAT_VERSION}. Upgrade superbag."
        )
    return upgrade(document["model"], document["format_version"])


def _try_out(model: BagModel) -> None:
    """Predict one bag, so that a file with missing or ill-fitting parts fails now, under its own name."""
    if not isinstance(model[-1], BagEstimator) or not isinstance(model.recipe_, dict | None):
        raise ValueError("it holds no classifier or regressor")
    limits.check_values(model.n_features_in_)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # zeros are unfamiliar
        model.prediction_table(np.zeros((1, 1, model.n_features_in_)))
