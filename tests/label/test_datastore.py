import nibabel as nib
import numpy as np

from helpers import cli, load, rewrite, voxels


def test_a_store_holds_what_the_network_and_the_trainer_would_have_read(cohort, tmp_path):
    for path in (cohort / "case1").iterdir():
        rewrite(path, lambda image: image.as_reoriented([[1, -1], [2, 1], [0, -1]]))
    for path in (cohort / "case2").iterdir():
        rewrite(path, lambda image: image.slicer[:, :, ::2])
    (cohort / "case3" / "case3_seg.nii.gz").unlink()
    (cohort / "case4" / "case4_t2.nii.gz").unlink()
    store = tmp_path / "store"
    done = cli("datastore", cohort, store)
    assert done.returncode == 1
    assert "case4: failed: missing T2" in done.text
    assert sorted(path.name for path in store.glob("*.nii.gz")) == [f"case{n}.nii.gz" for n in range(4)]
    assert sorted(path.name for path in store.glob("labels/final/*")) == [f"case{n}.nii.gz" for n in range(3)]
    for case in ("case0", "case1", "case3"):
        np.testing.assert_array_equal(load(store / f"{case}.nii.gz")["image"], load(cohort / case)["image"])
    label, drawn = nib.load(store / "labels/final/case1.nii.gz"), nib.load(cohort / "case1" / "case1_seg.nii.gz")
    np.testing.assert_array_equal(label.dataobj, np.minimum(drawn.dataobj, 3))
    np.testing.assert_allclose(label.affine, drawn.affine)

    # Thick slices are stored at 1 mm, with the tumour where it was.
    resampled, thick = nib.load(store / "labels/final/case2.nii.gz"), nib.load(cohort / "case2" / "case2_seg.nii.gz")
    assert nib.load(store / "case2.nii.gz").shape == (*resampled.shape, 4)
    centres = [nib.affines.apply_affine(i.affine, np.argwhere(i.dataobj).mean(0)) for i in (resampled, thick)]
    np.testing.assert_allclose(*centres, atol=0.1)

    rewrite(store / "labels/final/case0.nii.gz", lambda image: np.zeros(image.shape, np.uint8))
    assert "case0: the store has a study of this name" in cli("datastore", cohort, store).text
    assert not voxels(store / "labels/final/case0.nii.gz").any()
