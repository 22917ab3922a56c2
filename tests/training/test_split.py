import json
import shutil

import pytest

from brats_bundles.bundles import read_config
from brats_bundles.cases import find_studies, split_studies


def split(source, out, **settings):
    parser = read_config("residual_se", "train", dataset_dir=source, output_dir=out, **settings)
    return names(parser.get_parsed_content("split"))


def names(parts):
    return {part: [study["case"] for study in studies] for part, studies in parts.items()}


@pytest.fixture
def doubled(cohort):
    """`cohort` with case0 there again, as twin."""
    for path in (cohort / "case0").iterdir():
        shutil.copy(path, cohort / path.name.replace("case0", "twin"))
    return cohort


def parted_seeds(cohort):
    """The seeds at which names alone put case0 and twin on different sides, with that split."""
    for seed in range(12):
        parts = names(split_studies(find_studies(cohort), seed=seed, val_fraction=0.2))
        if {"case0", "twin"} & set(parts["validation"]):
            yield seed, parts


def test_one_scan_under_two_names_stays_on_one_side(doubled, tmp_path, caplog):
    for seed, _ in parted_seeds(doubled):
        held_out = split(doubled, tmp_path / str(seed), seed=seed)["validation"]
        assert ("case0" in held_out) == ("twin" in held_out)
    assert "twin and case0 are the same scan" in caplog.text


def test_a_run_that_was_split_by_names_alone_resumes(doubled, tmp_path):
    seed, parts = next(parted_seeds(doubled))
    (tmp_path / "split.json").write_text(json.dumps(parts))
    (tmp_path / "checkpoint.pt").touch()
    assert split(doubled, tmp_path, seed=seed) == parts


def test_a_datalists_own_parts_are_kept(phantoms, tmp_path):
    entries = [{"image": study["image"], "label": study["label"]} for study in find_studies(phantoms)]
    parts = {"training": entries[:2], "validation": entries[2:4], "test": entries[4:]}
    (tmp_path / "list.json").write_text(json.dumps(parts))
    assert split(tmp_path / "list.json", tmp_path) == {"training": ["case0", "case1"], "validation": ["case2", "case3"]}
