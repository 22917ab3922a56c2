import onnxruntime
import pytest
import torch

from brats_bundles.layers import EvoNorm, NormReLU
from helpers import relative_error, shaken


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("layer", [EvoNorm, NormReLU])
def test_onnx_statistics_keep_their_digits_over_millions_of_voxels(layer, tmp_path):
    x, norm = torch.rand(1, 16, 128, 128, 128).round() * 0.7 + 0.1, shaken(layer(16))
    torch.onnx.export(norm, x, tmp_path / "norm.onnx", input_names=["x"], dynamo=False)
    (found,) = onnxruntime.InferenceSession(tmp_path / "norm.onnx").run(None, {"x": x.numpy()})
    with torch.no_grad():
        assert relative_error(torch.from_numpy(found), norm.double()(x.double())) < 1e-5
