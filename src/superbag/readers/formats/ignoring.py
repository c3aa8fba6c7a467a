"""``ignore_columns`` for arrays, whose features may have no names."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.spelling import name_key
from superbag.readers.options import ReadOptions, as_names


def without_ignored_features(data: BagData, options: ReadOptions) -> BagData:
    """Features go by name, or as feature_5. A plain 5 will do unless it may mean a label file's column."""
    bags, remembered = data.bags, options.remembered("ignored")
    names = as_names(options.ignore_columns)
    if not names and remembered.get("of") != bags.n_features:  # new files may lack the columns already
        return data
    spellings = {f"feature{column + 1}": column for column in range(bags.n_features)}
    if options.label_file is None:
        spellings |= {str(column + 1): column for column in range(bags.n_features)}
    spellings |= {name_key(name): column for column, name in enumerate(bags.feature_names or ())}
    if options.label_file is None and (
        unknown := [name for name in names if name_key(name) not in spellings]
    ):
        raise InputError(
            f"ignore_columns= names {unknown[0]!r}, which is none of its {bags.n_features} features."
        )
    ignored = {spellings[key] for key in map(name_key, names) if key in spellings}
    if remembered.get("of") == bags.n_features and not bags.feature_names:  # named ones are matched later
        ignored.update(remembered["features"])
    if not ignored:
        return data
    kept_names = bags.feature_names and tuple(np.delete(bags.feature_names, list(ignored)).tolist())
    kept = Bags(np.delete(bags.instances, list(ignored), axis=1), bags.offsets, kept_names)
    return replace(
        data,
        bags=kept,
        recipe={**data.recipe, "ignored": {"features": sorted(ignored), "of": bags.n_features}},
    )
