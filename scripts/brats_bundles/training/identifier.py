"""Training the sequence identifier: `python -m brats_bundles.training.identifier STUDIES`."""

import json
from collections.abc import Iterator

import fire
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases import find_studies
from brats_bundles.cases.background import bounding_box
from brats_bundles.cases.brain import read_brain
from brats_bundles.cases.identifier import WEIGHTS, Identifier, pair_features
from brats_bundles.cases.phantom import make_phantom
from brats_bundles.cases.sample import Sample, lattice_step
from brats_bundles.files import as_path, replacing

_COPIES = 12
_PHANTOM_SCALES = (0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1.0)
_DECAY = 2e-4


def degraded(brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The brain's lattice as another scanner and another preprocessing might have left it."""
    step = lattice_step(brain.shape[1:])
    shape = (np.array(brain.shape[1:]) - 5) // step
    corner = random.integers(0, 2, 3)

    def lattice(volume: np.ndarray, start: np.ndarray) -> np.ndarray:
        return volume[tuple(slice(at, at + size * step, step) for at, size in zip(start, shape, strict=True))]

    inside = ndimage.binary_erosion(lattice(brain[0], corner) != 0, iterations=1 + random.integers(2))
    inside = inside if random.random() < 0.3 else lattice(brain[0], corner) != 0
    volumes = []
    for volume in brain:
        across = np.eye(3, dtype=int)[random.integers(3)]
        thickness = random.choice([1, 1, 2, 5]) if step > 1 else 1
        values = np.mean([lattice(volume, corner + across * offset) for offset in range(thickness)], axis=0)
        values = np.maximum(values / np.percentile(values[inside], 99), 1e-3) ** random.uniform(0.7, 1.4)
        slopes = (random.normal(0, 0.06) * np.linspace(-1, 1, size) for size in shape)
        values = values * np.exp(sum(np.ix_(*slopes)))
        values += random.normal(0, random.uniform(0, 0.3) * values[inside].std(), shape)
        volumes.append(values * inside)
    return np.array(volumes, np.float32)


def examples(brain: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(copies, 4, 4, F) features of a brain: as it is, then degraded."""
    copies = [brain, *(degraded(brain, random) for _ in range(_COPIES - 1))]
    return np.array([pair_features(Sample.of(copy)) for copy in copies])


def fit(features: np.ndarray) -> Identifier:
    """Multinomial logistic regression on (..., 4, 4, F) features of rightly named studies."""
    kinds = len(SEQUENCES) ** 2
    rows = torch.from_numpy(features).double().flatten(0, -2)
    mean, std = rows.mean(0), rows.std(0).clamp(min=0.01)
    rows, targets = (rows - mean) / std, torch.arange(len(rows)) % kinds
    weight, bias = (rows.new_zeros(shape, requires_grad=True) for shape in ((len(mean), kinds), (kinds,)))
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = F.cross_entropy(rows @ weight + bias, targets) + _DECAY * weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    scaled = weight.detach() / std[:, None]
    return Identifier(scaled.numpy(), (bias.detach() - mean @ scaled).numpy())


def _phantoms() -> Iterator[np.ndarray]:
    for seed, scale in enumerate(_PHANTOM_SCALES, start=1000):
        scans, _ = make_phantom(seed=seed, scale=scale)
        yield scans[(slice(None), *bounding_box(scans[0] > 0))].astype(np.float32)


def train(dataset_dir: str, output: str = str(WEIGHTS)) -> None:
    """Fit the identifier to rightly named studies and a few phantoms, and save it as JSON."""
    random = np.random.default_rng(0)
    real = [examples(read_brain(study["image"])[0], random) for study in find_studies(dataset_dir)]
    model = fit(np.array([*real, *(examples(phantom, random) for phantom in _phantoms())]))
    with replacing(as_path(output)) as file:
        file.write(json.dumps({name: values.round(5).tolist() for name, values in vars(model).items()}).encode())
    print(f"Fitted to {len(real)} studies and {len(_PHANTOM_SCALES)} phantoms: {output}")


if __name__ == "__main__":
    fire.Fire(train)
