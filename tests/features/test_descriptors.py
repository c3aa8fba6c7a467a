import itertools

import numpy as np
import pytest
import pywt
from features.samples import noise
from PIL import Image
from skimage.color import rgb2luv

from superbag.features import descriptors, regions
from superbag.features.descriptors import correlogram


def literal_correlogram(pixels, mask):
    colour = (pixels // 64) @ [16, 4, 1]
    same, pairs = np.zeros((2, 4, 64))
    for a, b in itertools.product(map(tuple, np.argwhere(mask)), repeat=2):
        distance = max(abs(a[0] - b[0]), abs(a[1] - b[1]))
        if distance in (1, 3, 5, 7):
            pairs[distance // 2, colour[a]] += 1
            same[distance // 2, colour[a]] += colour[a] == colour[b]
    return np.divide(same, pairs, out=np.zeros_like(same), where=pairs > 0).ravel()


@pytest.mark.parametrize(
    ("width", "height", "share"), [(17, 16, 1), (15, 12, 0.6), (1, 9, 1), (9, 1, 1), (1, 1, 1)]
)
def test_correlogram_equals_a_count_of_all_pairs(width, height, share):
    pixels = noise(1, width, height) // 128 * 200
    mask = np.random.default_rng(0).random((height, width)) < share
    np.testing.assert_allclose(correlogram(pixels, mask), literal_correlogram(pixels, mask))


def test_one_colour_gives_exactly_one_at_each_distance():
    values = correlogram(np.full((9, 9, 3), 255, np.uint8), np.ones((9, 9), bool)).reshape(4, 64)
    assert values.tolist() == [[0] * 63 + [1]] * 4


def test_luv_equals_scikit_image():
    pixels = np.vstack([noise(), noise() // 40])
    np.testing.assert_allclose(descriptors.to_luv(pixels), rgb2luv(pixels).transpose(2, 0, 1), atol=1e-6)


def test_colour_moments_cover_the_mask_only():
    luv, mask = descriptors.to_luv(noise()), noise(1)[..., 0] > 99
    values = luv[:, mask].T
    expected = [
        values.mean(axis=0),
        values.std(axis=0),
        np.cbrt(((values - values.mean(axis=0)) ** 3).mean(axis=0)),
    ]
    np.testing.assert_allclose(descriptors.colour_moments(luv, mask), np.ravel(expected))


def test_texture_equals_a_transform_of_each_block():
    lightness = noise(width=12, height=8)[..., 0].astype(float)
    mask = np.tile(np.arange(12) < 8, (8, 1))
    bands = [
        pywt.dwt2(lightness[y : y + 4, x : x + 4], "db2", "periodization")[1] for y in (0, 4) for x in (0, 4)
    ]
    expected = np.sqrt(np.square(bands).mean(axis=(2, 3))).mean(axis=0)
    np.testing.assert_allclose(descriptors.texture(lightness, mask), expected)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (np.hypot(*np.mgrid[-100:101, -100:101]) <= 100, [1, 1, 1]),
        (np.ones((200, 200), bool), [1.017, 1.047, 1.091]),
        (np.ones((150, 300), bool), [1.115, 1.309, 1.592]),
    ],
    ids=["disc", "square", "rectangle"],
)
def test_inertia_of_known_shapes(mask, expected):
    np.testing.assert_allclose(descriptors.inertia(mask), expected, atol=1e-3)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (3, 2), (20, 15)])
def test_any_box_gives_272_finite_features_that_start_with_its_size(width, height):
    features = descriptors.describe(regions.crop(Image.fromarray(noise()), (0, 0, width, height)))
    assert (features.shape, features.dtype) == ((272,), np.float32)
    assert np.isfinite(features).all()
    assert features[0] == pytest.approx(width * height / 1200)


@pytest.mark.parametrize("cut", [regions.tiles, regions.segments])
@pytest.mark.parametrize("size", [(1, 1), (2, 700), (600, 400)])
def test_regions_share_out_the_whole_picture(cut, size):
    found = list(cut(Image.fromarray(noise()).resize(size)))
    boxes = np.array([region.box for region in found])
    assert sum(region.share for region in found) == pytest.approx(1)
    assert [*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)] == [0, 0, *size]
    assert np.isfinite([descriptors.describe(region) for region in found]).all()
