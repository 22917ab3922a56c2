import pytest
import torch
from monai.transforms import RandShiftIntensityd

from brats_bundles import transforms as T

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def brain(device="cpu"):
    image = torch.zeros(4, 30, 32, 34, device=device)
    image[:, 6:24, 6:26, 6:28] = torch.randn(4, 18, 20, 22)
    return image


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "transform",
    [
        T.RandNoised(prob=1, std=0.2),
        T.RandCoilBiasd(prob=1),
        T.RandThickSlicesd(prob=1),
        T.RandMisalignd(prob=1),
        T.WithinBraind([RandShiftIntensityd("image", 0.5, prob=1)]),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_the_brain_changes_repeatably_and_the_background_stays_zero(transform, device):
    image = brain(device)
    kept = image.clone()
    first, second = (transform.set_random_state(1)({"image": image})["image"] for _ in range(2))
    assert torch.equal(first, second)
    assert torch.equal(image, kept)
    assert not torch.allclose(first, image)
    assert not first[image == 0].any()


def test_a_poor_mask_changes_only_the_rim():
    image, transform = brain(), T.RandBrainRimd(prob=1).set_random_state(0)
    results = torch.stack([transform({"image": image})["image"] for _ in range(10)])
    assert results[:, image == 0].any()
    assert not results[:, image != 0].all()
    assert (results == image)[..., 12:18, 12:20, 12:22].all()


def test_every_subset_of_sequences_is_drawn_but_the_empty_one():
    transform = T.RandDropSequencesd(prob=0.8).set_random_state(0)
    subsets = {tuple(transform({"image": torch.ones(4, 1, 1, 1)})["image"].flatten().tolist()) for _ in range(1000)}
    assert len(subsets) == 15
    assert (0, 0, 0, 0) not in subsets
