import json
import signal
import subprocess
import sys
import time
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ignite.engine import Events
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from brats_bundles.bundles import MODELS, read_config
from brats_bundles.errors import RunStopped
from brats_bundles.training import PackedDataset
from helpers import ROOT, bundle, config, rewrite, table, to_2023

TINY = {"patch_size": 24, "network_def#width": 8}


def trainer(model, dataset_dir, output_dir, tiny=True, **settings):
    parser = read_config(model, "train", dataset_dir=dataset_dir, output_dir=output_dir, **settings)
    parser.update(TINY if tiny else {"patch_size": 24})
    parser.get_parsed_content("initialize")
    return parser.get_parsed_content("train#trainer")


def assert_same_run(first, second):
    a, b = (torch.load(folder / "checkpoint.pt") for folder in (first, second))
    assert [a[key] for key in ("epoch", "best_score", "best_epoch")] == [
        b[key] for key in ("epoch", "best_score", "best_epoch")
    ]
    torch.testing.assert_close(a["network"], b["network"], rtol=0, atol=0)
    torch.testing.assert_close(a["optimizer"]["state"], b["optimizer"]["state"], rtol=0, atol=0)
    torch.testing.assert_close(*(torch.load(folder / "model.pt") for folder in (first, second)), rtol=0, atol=0)


@pytest.mark.parametrize("model", MODELS)
def test_train_evaluate_and_segment_from_another_folder(model, cohort, tmp_path):
    to_2023(cohort / "case1")
    done = bundle(["training"], config(model, "train"), tmp_path, dataset_dir=cohort, output_dir=2021, epochs=2, **TINY)
    assert done.returncode == 0, done.text
    assert "Epoch 2/2: loss" in done.text
    out = tmp_path / "2021"
    split = json.loads((out / "split.json").read_text())
    assert (len(split["training"]), len(split["validation"])) == (4, 1)
    assert {"train_loss", "val_mean_dice"} <= set(EventAccumulator(str(out)).Reload().Tags()["scalars"])

    trained = {"dataset_dir": cohort, "weights": out / "model.pt", "network_def#width": 8}
    overlay = str([config(model, "train"), config(model, "evaluate")])
    done = bundle(["evaluating"], overlay, tmp_path, output_dir="scores", split_file=out / "split.json", **trained)
    assert done.returncode == 0, done.text
    scores = table(tmp_path / "scores" / "scores.csv")
    assert [(row["case"], row["region"]) for row in scores] == [(*split["validation"], r) for r in ("WT", "TC", "ET")]
    assert bundle([], config(model, "inference"), tmp_path, output_dir="masks", **trained).returncode == 0
    assert len(list((tmp_path / "masks").glob("case?.nii.gz"))) == 5


@pytest.mark.parametrize("model", MODELS)
def test_two_and_two_epochs_equal_four(model, phantoms, tmp_path):
    for folder, epochs in (("whole", 4), ("halves", 2), ("halves", 4), ("halves", 4), ("halves", 3)):
        trainer(model, phantoms, tmp_path / folder, epochs=epochs).run()
    assert_same_run(tmp_path / "whole", tmp_path / "halves")


@pytest.mark.parametrize("model", MODELS)
def test_the_release_recipe_ends_with_its_time_budget(model, phantoms, tmp_path):
    files = str([config(model, "train"), config(model, "train_release")])
    settings = {"dataset_dir": phantoms, "output_dir": tmp_path, "minutes": 0.05, "warmup_steps": 0, **TINY}
    done = bundle([], files, tmp_path, **settings)
    assert done.returncode == 0, done.text
    assert "val_mean_dice" in done.text
    saved, before = torch.load(tmp_path / "checkpoint.pt"), (tmp_path / "model.pt").read_bytes()
    assert saved["seconds"] >= 3
    assert bundle([], files, tmp_path, **settings).returncode == 0
    assert torch.load(tmp_path / "checkpoint.pt")["epoch"] == saved["epoch"]
    assert (tmp_path / "model.pt").read_bytes() == before


def test_the_rate_and_the_end_follow_the_clock_across_a_resumption(phantoms, tmp_path, monkeypatch):
    ticks, rates = count(0, 10), []
    monkeypatch.setattr("brats_bundles.training.trainer.time", SimpleNamespace(monotonic=lambda: next(ticks)))
    for epochs in (1, 100):
        engine = trainer("residual_se", phantoms, tmp_path, epochs=epochs, minutes=1)
        engine.add_event_handler(Events.ITERATION_STARTED, lambda e: rates.append(e.optimizer.param_groups[0]["lr"]))
        engine.run()
    assert rates == pytest.approx([1e-3 * np.cos(np.pi * step / 12) ** 2 for step in range(6)])


def test_a_checkpoint_without_a_clock_resumes(phantoms, tmp_path):
    trainer("residual_se", phantoms, tmp_path, epochs=1).run()
    saved = torch.load(tmp_path / "checkpoint.pt")
    del saved["seconds"]
    torch.save(saved, tmp_path / "checkpoint.pt")
    trainer("residual_se", phantoms, tmp_path, epochs=2).run()
    assert torch.load(tmp_path / "checkpoint.pt")["epoch"] == 2


def test_a_killed_run_resumes(phantoms, tmp_path):
    files = str([config("residual_se", "train"), config("residual_se", "train_cpu")])
    settings = {"dataset_dir": phantoms, "epochs": 4, "val_interval": 2, **TINY}
    options = [f"--{key}={value}" for key, value in {**settings, "output_dir": tmp_path / "killed"}.items()]
    with subprocess.Popen([sys.executable, "-m", "monai.bundle", "run", "--config_file", files, *options]) as process:
        while process.poll() is None and not (tmp_path / "killed" / "checkpoint.pt").exists():
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming" in bundle([], files, tmp_path, output_dir="killed", **settings).text
    bundle([], files, tmp_path, output_dir="whole", **settings)
    assert_same_run(tmp_path / "whole", tmp_path / "killed")


def test_a_non_finite_loss_keeps_the_last_checkpoint(phantoms, tmp_path):
    trainer("measegnet", phantoms, tmp_path, epochs=1).run()
    before = {name: (tmp_path / name).read_bytes() for name in ("checkpoint.pt", "model.pt")}
    broken = trainer("measegnet", phantoms, tmp_path, epochs=3, loss=lambda logits, _: logits[0].sum() * np.nan)
    with pytest.raises(RunStopped, match=r"loss is nan in epoch 2.*checkpoint of epoch 1 is kept"):
        broken.run()
    assert before == {name: (tmp_path / name).read_bytes() for name in before}


def test_a_failed_save_keeps_the_last_checkpoint(phantoms, tmp_path, monkeypatch):
    def full_disk(content, file):
        file.write(b"half")
        raise OSError("No space left on device")

    trainer("residual_se", phantoms, tmp_path, epochs=1).run()
    resumed = trainer("residual_se", phantoms, tmp_path, epochs=2)
    monkeypatch.setattr(torch, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        resumed.run()
    assert torch.load(tmp_path / "checkpoint.pt")["epoch"] == 1


def test_another_run_is_not_resumed_or_overwritten(phantoms, tmp_path):
    trainer("residual_se", phantoms, tmp_path, epochs=1).run()
    with pytest.raises(RunStopped, match="learning_rate"):
        trainer("residual_se", phantoms, tmp_path, epochs=2, learning_rate=0.1).run()
    with pytest.raises(RunStopped, match="another split"):
        trainer("residual_se", phantoms, tmp_path, epochs=2, val_fraction=0.4).run()
    with pytest.raises(RunStopped, match="would overwrite"):
        trainer("residual_se", phantoms, ROOT / "residual_se_bundle" / "models")


def test_finetuning_starts_from_the_shipped_weights(phantoms, tmp_path):
    trainer("residual_se", phantoms, tmp_path, tiny=False, epochs=1, finetune="true", learning_rate=1e-7).run()
    shipped = torch.load(ROOT / "residual_se_bundle" / "models" / "model.pt")
    torch.testing.assert_close(torch.load(tmp_path / "model.pt"), shipped, atol=1e-5, rtol=0, check_dtype=False)


def test_bad_studies_are_named_and_left_out(cohort, tmp_path, caplog):
    rewrite(cohort / "case1" / "case1_seg.nii.gz", lambda image: image.dataobj * np.uint8(5))
    (cohort / "case2" / "case2_t2.nii.gz").unlink()
    (cohort / "case3" / "case3_t1.nii.gz").write_text("not a scan")
    for seed in range(3):  # Whichever part of the split they would have fallen in.
        trainer("residual_se", cohort, tmp_path / str(seed), epochs=1, seed=seed).run()
        split = json.loads((tmp_path / str(seed) / "split.json").read_text())
        assert sorted(split["training"] + split["validation"]) == ["case0", "case4"]
    for cause in ("case1: case1_seg.nii.gz: unknown label value 5", "case2: missing T2", "case3: cannot read"):
        assert cause in caplog.text


@pytest.mark.parametrize("memory_gb", [None, 0.001, 0])
def test_the_cache_returns_the_preprocessed_studies_wherever_it_keeps_them(memory_gb, phantoms, tmp_path):
    parser = read_config("measegnet", "train", dataset_dir=phantoms, output_dir=tmp_path, cache_gb=memory_gb)
    dataset = parser.get_parsed_content("validate#dataset")
    assert isinstance(dataset, PackedDataset)
    expected = parser.get_parsed_content("preprocessing")(dataset.data[0])
    np.testing.assert_array_equal(dataset[0]["image"], expected["image"].astype(np.float16))
    np.testing.assert_array_equal(dataset[0]["label"], expected["label"])
    assert [path.name for path in tmp_path.iterdir()] == ["split.json"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("model", MODELS)
def test_training_resumes_on_cuda(model, precision, phantoms, tmp_path):
    for epochs in (1, 2):
        engine = trainer(model, phantoms, tmp_path, epochs=epochs, precision=precision)
        engine.run()
    assert engine.state.output["loss"].is_cuda
    assert torch.load(tmp_path / "checkpoint.pt")["epoch"] == 2
