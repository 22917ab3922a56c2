import shutil

import pytest
import torch
from hypothesis import settings

from brats_bundles.cases.phantom import write_phantom
from brats_bundles.kernels import chunks, slabs
from helpers import SHARED, SMALL

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def small_pieces(monkeypatch):
    """Even a small volume is cut into many chunks and slabs."""
    monkeypatch.setattr(chunks, "CPU_CHUNK", 1500)
    monkeypatch.setattr(slabs, "SLAB_VALUES", 1)


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Five small synthetic studies, case0 to case4. Tests that change them take `cohort`."""
    root = tmp_path_factory.mktemp("phantoms")
    for seed in range(5):
        write_phantom(root / f"case{seed}", case=f"case{seed}", seed=seed, scale=SMALL)
    return root


@pytest.fixture
def cohort(phantoms, tmp_path):
    return shutil.copytree(phantoms, tmp_path / "cohort")


@pytest.fixture
def study(phantoms, tmp_path):
    """One small synthetic study, case0, free to change."""
    return shutil.copytree(phantoms / "case0", tmp_path / "case0")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "originals").is_dir():
        pytest.skip("the real cases in ../shared/data are absent")
    return SHARED
