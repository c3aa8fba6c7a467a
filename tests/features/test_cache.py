import numpy as np
import pytest

from superbag.features.cache import cached_map


def squares(items, computed):
    def compute(batch):
        if "stop" in batch:
            raise KeyboardInterrupt
        computed.extend(batch)
        return [{"value": np.array(item**2)} for item in batch]

    return [int(entry["value"]) for entry in cached_map(compute, items, items, batch_size=2, unit="number")]


def test_a_stopped_run_resumes():
    computed = []
    with pytest.raises(KeyboardInterrupt):
        squares([1, 2, "stop"], computed)
    assert squares([3, 2, 1], computed) == [9, 4, 1]
    assert computed == [1, 2, 3]


@pytest.mark.parametrize("kept", [0, 50])
def test_a_damaged_entry_is_computed_again(cache, kept):
    squares([3], [])
    (entry,) = cache.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:kept])
    assert squares([3], []) == [9]


def test_features_are_extracted_again_by_other_code(monkeypatch):
    computed = []
    squares([3], computed)
    monkeypatch.setattr("superbag.features.cache.EXTRACTING_CODE", "edited")
    squares([3], computed)
    assert computed == [3, 3]


def test_an_unwritable_cache_only_warns(cache):
    (cache / "features").touch()
    with pytest.warns(UserWarning, match="not cached"):
        assert squares([3], []) == [9]
