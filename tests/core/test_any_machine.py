"""Read-only folders, damaged caches, memory limits and missing libraries."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from toy import random_bags

from superbag.core import resources
from superbag.core.errors import InputError
from superbag.core.resources import memory_left
from superbag.core.validation import check_bags
from superbag.distances import fused_kernel, nearest_table, table

# A function for each kind of damage, so that one process serves them all.
PROGRAM = """
from superbag.core.compiling import compiled

@compiled()
def empty_index(x):
    return 2 * x

@compiled()
def truncated_code(x):
    return 2 * x

@compiled()
def wrong_code(x):
    return 2 * x

for double in (empty_index, truncated_code, wrong_code):
    print(double(21), sum(double.stats.cache_hits.values()))
"""
# File permissions would not stop root, who runs the tests in many containers.
WITHOUT_WRITABLE_FOLDERS = """
import importlib, pathlib, re
from numba.core import caching

def refuse(_):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
import superbag
package = pathlib.Path(superbag.__file__).parent
for path in package.rglob("*.py"):
    if re.search("numba|core.compiling", path.read_text(encoding="utf-8")):
        importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
assert superbag.core.compiling.compiled()(lambda x: 2 * x)(21) == 42
"""


def test_compiled_code_imports_and_runs_where_no_folder_can_be_written():
    subprocess.run([sys.executable, "-c", WITHOUT_WRITABLE_FOLDERS], check=True)


def with_a_zeroed_block(content):
    start = len(content) // 10
    return content[:start] + bytes(512) + content[start + 512 :]


DAMAGES = {
    "*empty_index*.nbi": lambda _: b"",
    "*truncated_code*.nbc": lambda content: content[:100],
    "*wrong_code*.nbc": with_a_zeroed_block,
}


def test_a_damaged_cache_is_mended(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def results_and_cache_hits():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "program.py"]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    assert results_and_cache_hits() == ["42 0"] * 3
    for pattern, damage in DAMAGES.items():
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(damage(file.read_bytes()))
    assert results_and_cache_hits() == ["42 0"] * 3
    assert results_and_cache_hits() == ["42 1"] * 3


@pytest.mark.parametrize("fault", ["import", "build"])
def test_distances_use_blas_if_the_fused_kernel_fails(fault, monkeypatch, request):
    request.addfinalizer(table._fused_kernel.cache_clear)
    table._fused_kernel.cache_clear()
    monkeypatch.setattr(fused_kernel, "fill", lambda *_: 1 / 0)
    if fault == "import":
        monkeypatch.setitem(sys.modules, fused_kernel.__name__, None)
    bags = check_bags(random_bags(0, count=40))
    expected = [cdist(bags.instances, bag, "sqeuclidean").min(axis=1) for bag in bags]
    assert_allclose(nearest_table(bags.instances, bags), expected, atol=1e-9)


V1, V2 = "sys/fs/cgroup/memory", "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        ("0::/", {f"{V2}/memory.max": "1000"}, 900),
        ("0::/", {f"{V2}/memory.max": "max"}, float("inf")),
        ("0::/job/step", {f"{V2}/job/memory.max": "500", f"{V2}/job/step/memory.max": "max"}, 400),
        ("0::/job", {f"{V2}/job/memory.max": "500", f"{V2}/job/memory.stat": "anon 300\nfile 150\n"}, 200),
        ("5:cpu:/other\n4:memory:/job", {f"{V1}/job/memory.limit_in_bytes": "700"}, 600),
        ("4:memory:/docker/1f2e", {f"{V1}/memory.limit_in_bytes": "700"}, 600),
        ("", {}, float("inf")),
    ],
    ids=["v2", "no limit", "nested", "shared", "v1", "v1 container", "none"],
)
def test_the_tightest_control_group_limits_memory(membership, files, left, tmp_path):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_left(100, tmp_path) == left


def test_the_memory_guard_heeds_the_control_group(monkeypatch):
    monkeypatch.setattr(resources, "memory_left", lambda _: resources.GIB / 10)
    with pytest.raises(InputError, match=r"0\.1 GiB are free"):
        resources.require_memory(resources.GIB / 2, "The table")


def test_without_a_visible_blas_all_cores_are_used_unless_limited(monkeypatch):
    monkeypatch.setattr(resources, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(resources, "cpu_count", lambda: 8)
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert resources.thread_count() == 8
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert resources.thread_count() == 2
