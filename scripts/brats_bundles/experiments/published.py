"""The papers' tables: each row's overlays, and the figures published for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`variants` name overlays in the bundle's `configs/variants`. Dice is in per cent, and both are WT, TC, ET."""

    name: str
    variants: tuple[str, ...] = ()
    dice: tuple[float, ...] = ()
    hd95: tuple[float, ...] = ()
    cost: tuple[float, ...] = ()
    """G multiply-adds at 128³, and M parameters."""


@dataclass(frozen=True)
class Table:
    """`source` says where the published figures come from. With `costs`, size and time are reported too."""

    model: str
    source: str
    rows: tuple[Row, ...]
    costs: bool = False


def _full(name: str, cost: tuple[float, ...] = ()) -> Row:
    return Row(name, (), (92.50, 87.49, 84.16), (4.18, 7.96, 14.40), cost)


def _base(name: str, cost: tuple[float, ...] = ()) -> Row:
    return Row(name, ("no_pcsab", "no_crraspp", "no_slrfb"), (90.83, 85.93, 82.54), (6.00, 10.47, 16.97), cost)


def _measegnet(part: str, *rows: Row, costs: bool = False) -> Table:
    return Table("measegnet", f"Zhang et al. 2025, {part}: BraTS 2021's online validation set", rows, costs)


TABLES = {
    "table7": _measegnet(
        "Table 7",
        _base("A Base"),
        Row("B Base+SLRFB", ("no_pcsab", "no_crraspp"), (92.17, 86.61, 82.75), (5.02, 8.37, 19.72)),
        Row("C Base+CRRASPP", ("no_pcsab", "no_slrfb"), (91.67, 86.76, 83.48), (4.74, 10.25, 13.31)),
        Row("D Base+PCSAB", ("no_crraspp", "no_slrfb"), (92.07, 86.46, 82.70), (4.67, 10.41, 18.56)),
        Row("E Base+SLRFB+CRRASPP", ("no_pcsab",), (92.28, 86.58, 83.72), (4.39, 10.14, 13.20)),
        Row("F Base+SLRFB+PCSAB", ("no_crraspp",), (92.21, 87.11, 83.76), (5.00, 9.81, 17.91)),
        Row("G Base+PCSAB+CRRASPP", ("no_slrfb",), (92.22, 87.05, 82.94), (4.49, 8.85, 18.75)),
        _full("H Base+PCSAB+CRRASPP+SLRFB"),
    ),
    "table8": _measegnet(
        "Table 8",
        Row("SLRFB33", ("slrfb33",), (92.46, 87.01, 83.69), (4.48, 9.90, 17.80)),
        Row("SLRFB55", ("slrfb55",), (92.46, 86.61, 83.53), (4.19, 9.79, 17.80)),
        Row("SLRFB57", ("slrfb57",), (92.26, 87.47, 83.81), (4.40, 8.68, 16.49)),
        _full("SLRFB35"),
    ),
    "table9": _measegnet(
        "Table 9", Row("ASPP", ("aspp",), (92.29, 86.28, 80.71), (4.52, 10.24, 18.43)), _full("CRRASPP")
    ),
    "table10": _measegnet(
        "Table 10",
        Row("Without deep supervision", ("no_deep_supervision",), (91.63, 85.03, 82.43), (5.64, 11.36, 17.37)),
        _full("With deep supervision"),
    ),
    "table11": _measegnet(
        "Table 11",
        _base("A Base", (1056.983, 14.537)),
        _full("B Base+PCSAB+CRRASPP+SLRFB", (1090.586, 17.856)),
        costs=True,
    ),
    "motion": _measegnet(
        "section 6",
        Row("With affine augmentation", ("motion",), (91.37, 86.06, 80.06), (5.99, 9.04, 20.50)),
        _full("Without"),
    ),
    "baselines": Table(
        "measegnet",
        "Zhang et al. 2025, Table 3: their own split of BraTS 2021, and their own builds of the baselines",
        (
            Row("3D U-Net", ("unet",), (91.29, 89.13, 85.78), (7.50, 5.47, 3.82)),
            Row("Attention U-Net", ("attention_unet",), (91.43, 89.51, 85.71), (7.30, 5.39, 3.81)),
            Row("UNETR", ("unetr",), (91.53, 88.57, 85.27), (7.42, 5.98, 3.74)),
            Row("Swin UNETR", ("swin_unetr",)),
            Row("SegResNet", ("segresnet",)),
            Row("MEASegNet", (), (93.29, 93.16, 88.19), (6.87, 4.57, 3.59)),
        ),
        costs=True,
    ),
    "residual_se": Table(
        "residual_se",
        "Khan et al. 2023, abstract: BraTS 2020",
        (
            Row("Residual U-Net", ("no_attention", "no_se")),
            Row("With attention", ("no_se",)),
            Row("With attention and SE", (), (86.7, 81.3, 78.7)),
        ),
        costs=True,
    ),
}
