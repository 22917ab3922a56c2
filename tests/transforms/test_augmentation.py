import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from brats_bundles.brats import classes_from_logits
from brats_bundles.bundles import read_config
from brats_bundles.transforms import LabelsToRegionsd, RandFadeTumourd, RandPatchd, RandWarpd


@given(st.tuples(*[st.integers(3, 30)] * 3), st.integers(0, 1000))
def test_a_tumour_patch_holds_the_tumour_and_its_image(shape, seed):
    label = np.zeros((1, *shape), np.uint8)
    label.flat[seed * 7919 % label.size] = 2
    patch = RandPatchd(8, tumour_share=1).set_random_state(seed)({"image": label.repeat(4, 0) / 2, "label": label})
    assert patch["label"].shape == (1, 8, 8, 8)
    assert patch["label"].sum() == 2
    np.testing.assert_array_equal(patch["image"], patch["label"].repeat(4, 0) / 2)


def test_regions_and_classes():
    classes = torch.arange(4, dtype=torch.uint8).view(1, 4, 1, 1)
    regions = LabelsToRegionsd()({"label": classes})["label"]
    assert regions.flatten(1).tolist() == [[0, 1, 0, 1], [0, 1, 1, 1], [0, 0, 0, 1]]  # TC, WT, ET
    assert classes_from_logits(regions.numpy() - 0.5).ravel().tolist() == [0, 1, 2, 3]
    assert classes_from_logits(np.eye(4).reshape(4, 4, 1, 1)).ravel().tolist() == [0, 1, 2, 3]


def test_the_recipes_augmentation_moves_image_and_label_together():
    prepare = read_config("measegnet", "train").get_parsed_content("train#trainer#prepare_batch")
    prepare.transform.set_random_state(0)
    label = torch.zeros(1, 1, 16, 16, 16, dtype=torch.uint8)
    label[..., 1:6, 2:9, 9:15] = 2
    places = set()
    for _ in range(20):
        image, regions = prepare({"image": 5.0 * label.expand(-1, 4, -1, -1, -1), "label": label}, "cpu")
        assert image[0, 0][regions[0, 1] > 0].mean() > 6
        places.add(tuple(regions[0, 1].nonzero()[0].tolist()))
    assert len(places) > 4


@given(st.integers(0, 1000))
def test_a_warp_moves_image_and_label_together(seed):
    label = torch.zeros(1, 32, 32, 32, dtype=torch.uint8)
    label[:, 8:20, 10:26, 14:24] = 3
    out = RandWarpd(prob=1).set_random_state(seed)({"image": 1 + label.expand(4, -1, -1, -1).float(), "label": label})
    assert out["label"].unique().tolist() == [0, 3]
    assert not torch.equal(out["label"], label)
    assert torch.equal(out["label"][0] == 3, out["image"][0] > 2.5)


def test_fading_dims_only_the_bright_t2_and_flair_near_the_tumour():
    label = torch.zeros(1, 48, 16, 16, dtype=torch.uint8)
    label[:, :12] = 2
    image = torch.full((4, 48, 16, 16), 2.0)
    image[..., :4] = 0.1
    faded = RandFadeTumourd(prob=1).set_random_state(0)({"image": image, "label": label})["image"]
    assert (faded[2:, :13, :, 4:] < 2).all()
    assert torch.equal(faded[:, 11], faded[:, 12])  # No edge along the label.
    for spared in (np.s_[:2], np.s_[:, 24:], np.s_[..., :4]):
        assert torch.equal(faded[spared], image[spared])
