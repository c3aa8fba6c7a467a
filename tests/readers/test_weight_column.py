import numpy as np
import pandas as pd
import pytest

from superbag import read_bags
from superbag.core.errors import InputError

TABLE = pd.DataFrame(
    {"bag": list("abab"), "label": [1, 0, 1, 0], "trust": [0.5, 2, 0.5, 2], "mass": range(4)}
)


@pytest.mark.parametrize("spelling", [{}, {"sep": ";", "decimal": ","}])
def test_a_weight_column_is_no_feature_and_new_files_need_none(spelling, tmp_path):
    TABLE.to_csv(tmp_path / "bags.csv", index=False, **spelling)
    data = read_bags(tmp_path / "bags.csv", weight_column="trust")
    assert (data.sample_weight.tolist(), data.bags.feature_names) == ([0.5, 2], ("mass",))
    for new in (TABLE.drop(columns="trust"), TABLE.assign(trust=None)):
        assert read_bags(new, labelled=False, recipe=data.recipe).bags.feature_names == ("mass",)


def test_a_label_file_may_hold_the_weights(tmp_path):
    for name in "ab":
        np.save(tmp_path / name, np.ones((2, 3)))
    (tmp_path / "labels.csv").write_text("id,label,trust\nb,0,2\na,1,0.5\n")
    assert read_bags(tmp_path, weight_column="trust").sample_weight.tolist() == [0.5, 2]


@pytest.mark.parametrize(
    "weights", [[1, 2, 3, 2], [-1, 2, -1, 2], [None, 2, None, 2], ["high", 2, "high", 2]]
)
def test_a_wrong_weight_is_refused_by_its_column(weights):
    with pytest.raises(InputError, match="trust"):
        read_bags(TABLE.assign(trust=weights), weight_column="trust")
