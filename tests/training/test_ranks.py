"""Two gloo processes under torchrun, and a federated client."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.fl.client import MonaiAlgo
from monai.fl.utils.exchange_object import ExchangeObject

from brats_bundles import ranks
from brats_bundles.bundles import read_config
from helpers import ROOT, bundle, config, table, voxels

TINY = {"patch_size": 24, "width": 8}


@pytest.fixture(autouse=True)
def one_thread_on_the_cpu(monkeypatch):
    """As torchrun gives each process: the last bits of a sum depend on the number of threads."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def torchrun(files, **settings):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1"]
    options = [f"--{key}={value}" for key, value in {"config_file": files, **settings}.items()]
    command = [*launch, "--nproc_per_node=2", "-m", "monai.bundle", "run", *options]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)


@given(st.integers(1, 30), st.integers(1, 9), st.booleans())
def test_shares_put_together_are_the_items_once(size, count, padded):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranks, "count", lambda: count)
        shares = []
        for rank in range(count):
            patch.setattr(ranks, "rank", lambda rank=rank: rank)
            shares.append(ranks.share(range(size), padded=padded))
        patch.setattr(ranks, "gather", lambda _: shares)
        together = ranks.unshare(shares[0])
    assert together[:size] == list(range(size))
    assert len({len(share) for share in shares}) == 1 if padded else len(together) == size


def test_ranks_stay_equal_and_resume(cohort, tmp_path):
    (tmp_path / "keep.json").write_text(
        json.dumps(
            {"+run": ["$torch.save(@network.state_dict(), @output_dir + f'/rank{torch.distributed.get_rank()}')"]}
        )
    )
    names = ("train", "train_release", "multi_gpu_train")
    files = [*(config("measegnet", name) for name in names), str(tmp_path / "keep.json")]
    (cohort / "case4" / "case4_t1.nii.gz").write_text("damaged")  # Three are left to train on, and one to validate.
    settings = {"dataset_dir": cohort, "minutes": None, "warmup_steps": 0, "val_interval": 1, **TINY}
    for folder, epochs in (("whole", 2), ("halves", 1), ("halves", 2)):
        done = torchrun(files, output_dir=tmp_path / folder, epochs=epochs, **settings)
        assert done.returncode == 0, done.stdout
        assert done.stdout.count(f"Epoch {epochs}/{epochs}: loss") == 1
    assert "Resuming" in done.stdout
    whole = torch.load(tmp_path / "whole" / "checkpoint.pt")
    assert whole["settings"]["steps per epoch"] == 2
    for path in ("whole/rank0", "whole/rank1", "halves/rank0", "halves/rank1"):
        torch.testing.assert_close(torch.load(tmp_path / path), whole["network"], rtol=0, atol=0)
    assert len(table(tmp_path / "halves" / "history.csv")) == 2


def test_a_time_budget_ends_all_ranks_and_their_validation_is_one_processs(phantoms, tmp_path):
    files = [config("residual_se", name) for name in ("train", "multi_gpu_train")]
    settings = {"dataset_dir": phantoms, "val_fraction": 0.6, "finetune": True, "patch_size": 24, "learning_rate": 1e-5}
    done = torchrun(files, output_dir=tmp_path / "two", minutes=1e-4, **settings)
    assert done.returncode == 0, done.stdout
    settings |= {"output_dir": tmp_path / "one", "weights": tmp_path / "two" / "model.pt"}
    alone = read_config("residual_se", "train", **settings).get_parsed_content("validate#evaluator")
    alone.run()
    assert alone.state.iteration == 3
    score = torch.load(tmp_path / "two" / "checkpoint.pt")["best_score"]
    assert score == pytest.approx(alone.state.metrics["val_mean_dice"], abs=1e-3)


def test_a_sharded_cohort_equals_one_processs(cohort, tmp_path):
    (cohort / "case1" / "case1_t1.nii.gz").write_text("damaged")
    files = [config("residual_se", name) for name in ("train", "evaluate")]
    assert bundle([], str(files), tmp_path, dataset_dir=cohort, output_dir=tmp_path / "one").returncode == 1
    done = torchrun(files, dataset_dir=cohort, output_dir=tmp_path / "two")
    assert (done.returncode, "1 of 5 studies failed" in done.stdout) == (1, True), done.stdout
    assert [done.stdout.count(f"[{number}/5]") for number in range(1, 6)] == [1] * 5
    for name in ("cases.csv", "scores.csv"):
        assert table(tmp_path / "two" / name) == table(tmp_path / "one" / name)
    for case in ("case0", "case2", "case3", "case4"):
        np.testing.assert_array_equal(*(voxels(tmp_path / folder / f"{case}.nii.gz") for folder in ("one", "two")))


def test_more_ranks_than_studies(study, tmp_path):
    done = torchrun(config("residual_se", "inference"), dataset_dir=study, output_dir=tmp_path / "out")
    assert done.returncode == 0, done.stdout
    assert [row["status"] for row in table(tmp_path / "out" / "cases.csv")] == ["ok"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_federated_rounds_start_from_the_global_weights(phantoms, tmp_path):
    root = ROOT / "residual_se_bundle"
    shipped = {name: tensor.float() for name, tensor in torch.load(root / "models" / "model.pt").items()}

    def client():
        training = {"dataset_dir": phantoms, "output_dir": tmp_path / "run", "patch_size": 24, "learning_rate": 1e-5}
        scoring = {
            "dataset_dir": phantoms,
            "output_dir": tmp_path / "scores",
            "split_file": tmp_path / "run/split.json",
        }
        algo = MonaiAlgo(str(root), train_kwargs=training, eval_kwargs=scoring)
        algo.initialize()
        return algo

    first, dice = client(), []
    # The third round is a restarted client's, which finds its own checkpoint.
    for algo, scale in ((first, 1.0), (first, 0.0), (None, 1.0)):
        algo, weights = algo or client(), ExchangeObject(weights={name: scale * w for name, w in shipped.items()})
        algo.train(weights)
        update = algo.get_weights()
        assert update.statistics["num_executed_iterations"] == 4
        assert 0 < max(change.abs().max() for change in update.weights.values()) < 1e-3
        dice.append(algo.evaluate(weights).metrics["val_dice_wt"])
    assert dice[0] == dice[2] > dice[1] == 0
