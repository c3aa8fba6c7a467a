import numpy as np
import pytest

from superbag.core.errors import InputError
from superbag.datasets import load_dataset


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("musk", {}, "Choose from: digits, musk1"),
        ("digits", {"sead": 1}, "no option 'sead'. Its options: seed"),
        ("musk1", {"seed": 1}, "Its options: none"),
        ("voc", {"n_images": "many"}, "n_images must be an integer"),
        ("corel5k", {"top_labels": 0}, "top_labels must be"),
    ],
)
def test_mistakes_are_named_before_any_file_is_sought(name, options, message, data_folder):
    with pytest.raises(InputError, match=message):
        load_dataset(name, download=False, **options)


def test_digit_bags_share_no_image_and_carry_their_digits():
    data = load_dataset("digits")
    assert 380 <= len(data.bags) <= 420
    assert len(np.unique(data.bags.instances, axis=0)) == len(data.bags.instances)
    np.testing.assert_array_equal(
        [part.any(axis=0) for part in data.bags.split(data.instance_labels)], data.y
    )
    assert set(data.y.sum(axis=1)) == {1, 2, 3}


def test_the_seed_decides_the_digit_bags():
    assert load_dataset("digits", seed=0).digest == load_dataset("digits").digest
    assert load_dataset("digits", seed=1).digest != load_dataset("digits").digest
