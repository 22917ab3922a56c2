"""`brats-bundles compare`."""

import pytest
from PIL import Image

from brats_bundles.errors import RunStopped
from brats_bundles.scoring.compare import compare_files
from helpers import cli, table


def scored(folder, gains, cases="abcde"):
    """A `scores.csv` with the first four metrics alone."""
    rows = [
        f"{case},{region},{0.5 + gain / 100},{10 - gain},1,1"
        for case, gain in zip(cases, gains, strict=True)
        for region in ("WT", "TC", "ET")
    ]
    folder.mkdir()
    (folder / "scores.csv").write_text("\n".join(["case,region,dice,hd95,sensitivity,specificity", *rows]))
    return folder


def test_three_runs_are_paired_by_case(tmp_path):
    scored(tmp_path / "=ours", [2, 4, 6, 8, 10])
    scored(tmp_path / "a|b $x^$", [5, 4, 3, 2, 1], cases="edcba")
    scored(tmp_path / "same", [2, 4, 6, 8, 10])
    done = cli("compare", "=ours", "a|b $x^$/scores.csv", "same", cwd=tmp_path)
    assert done.returncode == 0, done.text
    rows = table(tmp_path / "comparison" / "comparison.csv")
    for row in (rows[0], rows[6]):  # Dice rises and HD95 falls by 1 to 5.
        assert (row["run"], row["against"], row["region"]) == ("'=ours", "a|b $x^$", "WT")
        found = [float(row[key]) for key in ("improved_percent", "t_test_p", "wilcoxon_p", "wilcoxon_p_holm")]
        assert found == pytest.approx([100, 0.013236, 0.0625, 6 * 0.0625], rel=1e-4)
    assert (rows[3]["improved_percent"], rows[3]["t_test_p"]) == ("0.0", "1.0")
    assert r"| =ours vs. a\|b \$x^\$ | WT | 0.56 vs. 0.53 |" in (tmp_path / "comparison" / "comparison.md").read_text()
    assert Image.open(tmp_path / "comparison" / "boxplots.png").height > 1000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("\ne,", "\nf,"), "differ in 2 cases, such as e"),
        (lambda text: text.replace("\ne,", "\na,"), "a has two rows"),
        (lambda text: text.replace(",", ";"), "comma-separated"),
        (lambda text: text.replace("0.5,", "nan,"), "not a number"),
        (lambda text: text.rpartition("\n")[0], "a row for each"),
    ],
)
def test_tables_that_cannot_be_paired(change, message, tmp_path):
    runs = [scored(tmp_path / name, [0] * 5) for name in "xy"]
    (runs[1] / "scores.csv").write_text(change((runs[1] / "scores.csv").read_text()))
    with pytest.raises(RunStopped, match=message):
        compare_files(runs, tmp_path)


def test_a_table_that_a_spreadsheet_saved(tmp_path):
    runs = [scored(tmp_path / name, [0] * 5) for name in "xy"]
    path = runs[1] / "scores.csv"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    compare_files(runs, tmp_path)
    assert table(tmp_path / "comparison.csv")[0]["mean_against"] == "0.5"
