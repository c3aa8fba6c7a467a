import numpy as np
import pytest
from scipy.io import savemat

from superbag.core.errors import InputError
from superbag.datasets.suite import read_cells, read_newsgroup, read_receptors


@pytest.fixture
def cell_file(tmp_path):
    """A positive bag with one witness, and a negative bag of one instance."""
    cells = np.empty((2, 2), dtype=object)
    cells[0, 0], cells[0, 1] = np.array([[0.5, 2.0, 0.0], [1.5, 3.0, 1.0]]), 1
    cells[1, 0], cells[1, 1] = np.array([[2.5, 4.0, 0.0]]), 0
    savemat(tmp_path / "cells.mat", {"data": cells})
    return tmp_path / "cells.mat"


@pytest.mark.parametrize("read", [read_cells, read_newsgroup])
def test_the_last_column_of_a_cell_is_no_feature(read, cell_file):
    data = read(cell_file)
    assert [bag.tolist() for bag in data.bags] == [[[0.5, 2.0], [1.5, 3.0]], [[2.5, 4.0]]]
    assert data.y.tolist() == [1, 0]
    assert data.bag_ids.tolist() == ["1", "2"]


def test_only_newsgroups_keep_it_as_instance_labels(cell_file):
    assert read_newsgroup(cell_file).instance_labels.tolist() == [[True, False], [False, True], [True, False]]
    assert read_cells(cell_file).instance_labels is None


def test_receptors_lose_their_cancer_type_id_and_label(tmp_path):
    path = tmp_path / "receptors.txt"
    path.write_text('"BRCA" 7 1 0.5 -1\n"LUAD" 3 0 2.5 -3\n"BRCA" 7 1 1.5 -2\n')
    data = read_receptors(path)
    assert [bag.tolist() for bag in data.bags] == [[[0.5, -1.0], [1.5, -2.0]], [[2.5, -3.0]]]
    assert data.y.tolist() == [1, 0]
    assert data.bag_ids.tolist() == ["7", "3"]


@pytest.mark.parametrize("read", [read_cells, read_receptors])
def test_another_kind_of_file_is_named(read, tmp_path):
    path = tmp_path / "page.html"
    path.write_text("<p>This is no data set.</p>")
    with pytest.raises(InputError, match=r"page\.html: It is damaged or is not"):
        read(path)
