"""Both networks transcribed literally from their equations, as functions of a state dict.

This is the benchmark's "plain" baseline, and the oracle that the tests hold the layers to. It shares no code with
them, on purpose.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Weights:
    """The tensors of a state dict under one prefix. `w / "name"` descends, and `w["name"]` picks."""

    state: Mapping[str, Tensor]
    prefix: str = ""

    def __truediv__(self, name: str) -> "Weights":
        return Weights(self.state, f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.state[self.prefix + name]

    def __bool__(self) -> bool:
        return any(key.startswith(self.prefix) for key in self.state)

    @property
    def pair(self) -> tuple[Any, Any]:
        """The weight, and the bias or None."""
        return self["weight"], self.state.get(self.prefix + "bias")


def conv(w: Weights, x: Tensor, dilation: int = 1) -> Tensor:
    _, group_width, size = w["weight"].shape[:3]
    return F.conv3d(x, *w.pair, padding=dilation * (size // 2), dilation=dilation, groups=x.shape[1] // group_width)


def evonorm(w: Weights, x: Tensor) -> Tensor:
    v, gamma, beta = (w[name].view(1, -1, 1, 1, 1) for name in ("v", "gamma", "beta"))
    groups = x.reshape(len(x), 8, -1)
    variance = groups.to(v.dtype).var(dim=2, unbiased=False, keepdim=True)
    std = (variance + 1e-5).sqrt().expand(-1, -1, x.shape[1] // 8).reshape(len(x), -1, 1, 1, 1)
    return x * torch.sigmoid(v * x) / std * gamma + beta


def double_conv(w: Weights, x: Tensor) -> Tensor:
    return evonorm(w / "norm2", conv(w / "conv2", evonorm(w / "norm1", conv(w / "conv1", x))))


def channel_attention(w: Weights, x: Tensor) -> Tensor:
    mixed = F.conv1d(x.mean((2, 3, 4)).unsqueeze(1), w["conv.weight"], padding=1).squeeze(1)
    return torch.sigmoid(F.linear(mixed, w["project.weight"]) if w / "project" else mixed)[..., None, None, None]


def pcsab(w: Weights, x: Tensor) -> Tensor:
    pooled = torch.cat([x.max(1, keepdim=True).values, x.mean(1, keepdim=True)], 1)
    spatial = torch.sigmoid(F.leaky_relu(F.instance_norm(conv(w / "spatial.0", pooled))))
    return channel_attention(w / "channel", x) * x * spatial


def crraspp(w: Weights, x: Tensor) -> Tensor:
    branches = [conv(w / f"branches.{index}", x, rate) for index, rate in enumerate((1, 2, 4, 6))]
    fused = conv(w / "fuse", torch.cat(branches, 1))
    return fused if branches[0].shape == x.shape else x + fused  # Full-width branches: plain ASPP.


def slrfb(w: Weights, x: Tensor) -> Tensor:
    a = conv(w / "near", x)
    b = conv(w / "far", a, dilation=2)
    return channel_attention(w / "attention", torch.cat([a, b], 1)) * (a + b)


def measegnet(w: Weights, x: Tensor, training: bool = False) -> Any:
    size = x.shape[2:]
    x = F.pad(x, (0, -size[2] % 8, 0, -size[1] % 8, 0, -size[0] % 8))
    skips = []
    outputs: list[Tensor] = []
    for level in (1, 2, 3):
        encoder = w / f"encoder{level}"
        x = double_conv(encoder / "convs", x)
        skips.append(pcsab(encoder / "attention", x) if encoder / "attention" else x)
        x = torch.cat([F.max_pool3d(skips[-1], 2), F.avg_pool3d(skips[-1], 2)], 1)
    x = double_conv(w / "bottleneck", x)
    x = crraspp(w / "pyramid", x) if w / "pyramid" else x
    for level in (3, 2, 1):
        decoder = w / f"decoder{level}"
        x = F.interpolate(conv(decoder / "up.conv", x), scale_factor=2, mode="trilinear")
        x = slrfb(decoder / "attention", x) if decoder / "attention" else x
        x = double_conv(decoder / "convs", torch.cat([x, skips.pop()], 1))
        if level == 1 or (training and w / f"deep_head{level}"):
            logits = conv(w / ("head" if level == 1 else f"deep_head{level}"), x)
            outputs.insert(0, _crop(logits, [-(-length // 2 ** (level - 1)) for length in size]))
    return outputs if len(outputs) > 1 else outputs[0]


def norm_relu(w: Weights, x: Tensor) -> Tensor:
    return F.relu(F.group_norm(x, max(1, min(8, x.shape[1] // 2)), *w.pair))


def plain_block(w: Weights, x: Tensor) -> Tensor:
    return norm_relu(w / "norm2", conv(w / "conv2", norm_relu(w / "norm1", conv(w / "conv1", x))))


def residual_block(w: Weights, x: Tensor) -> Tensor:
    y = x
    for unit in (0, 2, 4):
        y = conv(w / f"units.{unit + 1}", norm_relu(w / f"units.{unit}", y))
    return y + (conv(w / "shortcut", x) if w / "shortcut" else x)


def soft_mask(w: Weights, x: Tensor) -> Tensor:
    levels, sizes, skips = [w / "0"], [], []
    while levels[-1] / "deeper":
        levels.append(levels[-1] / "deeper")
    for level in levels:
        sizes.append(x.shape[2:])
        x = residual_block(level / "down", F.max_pool3d(x, 2, ceil_mode=True))
        skips.append(residual_block(level / "skip", x) if level / "skip" else torch.zeros_like(x))
    for level in reversed(levels):
        x = _crop(F.interpolate(residual_block(level / "up", x + skips.pop()), scale_factor=2), sizes.pop())
    return torch.sigmoid(conv(w / "4", F.relu(conv(w / "2", norm_relu(w / "1", x)))))


def residual_attention(w: Weights, x: Tensor) -> Tensor:
    x = residual_block(w / "before", x)
    trunk = residual_block(w / "trunk.1", residual_block(w / "trunk.0", x))
    return residual_block(w / "after", (1 + soft_mask(w / "mask", x)) * trunk)


def squeeze_excite(w: Weights, x: Tensor) -> Tensor:
    hidden = F.relu(F.linear(x.mean((2, 3, 4)), *(w / "fc.0").pair))
    return x * torch.sigmoid(F.linear(hidden, *(w / "fc.2").pair))[..., None, None, None]


def residual_se(w: Weights, x: Tensor, training: bool = False) -> Tensor:
    skips = [plain_block(w / "stem", x)]
    for level in range(4):
        x = residual_block(w / f"encoders.{level}.1", F.max_pool3d(skips[-1], 2, ceil_mode=True))
        skips.append(F.dropout(x, 0.2, training and level >= 2))
    x = F.max_pool3d(skips[-1], 2, ceil_mode=True)
    x = residual_block(w / "bottleneck.2", residual_block(w / "bottleneck.1", x))
    x = F.dropout(squeeze_excite(w / "bottleneck.3", x) if w / "bottleneck.3" else x, 0.2, training)
    for level in range(4):
        decoder, skip = w / f"decoders.{level}", skips.pop()
        x = _crop(F.conv_transpose3d(x, *(decoder / "up").pair, stride=2), skip.shape[2:])
        skip = residual_attention(decoder / "attention", skip) if decoder / "attention" else skip
        x = residual_block(decoder / "block", torch.cat([x, skip], 1))
        x = squeeze_excite(decoder / "se", x) if decoder / "se" else x
    x = _crop(F.conv_transpose3d(x, *(w / "up").pair, stride=2), skips[0].shape[2:])
    return conv(w / "head", plain_block(w / "top", torch.cat([x, skips[0]], 1)))


def _crop(x: Tensor, size: Any) -> Tensor:
    return x[:, :, : size[0], : size[1], : size[2]]


NETWORKS = {"measegnet": measegnet, "residual_se": residual_se}
