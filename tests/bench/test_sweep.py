import pytest
from typer.testing import CliRunner

from bench import sweep
from gputree.kernels.cuda import tuning
from tests.emulator import emulated_gpu


def test_each_value_is_timed_and_the_constant_restored():
    arguments = ["--constant", "WARP_SUBTREE_ROWS,SPECULATION", "--rows", "100", "--trees", "1"]
    with emulated_gpu(checks=False):
        result = CliRunner().invoke(
            sweep.app, [*arguments, "--repeats", "1"], catch_exceptions=False
        )
    assert result.output.count(" s (") == 7
    assert f"{tuning.WARP_SUBTREE_ROWS} (now)" in result.output
    assert tuning.WARP_SUBTREE_ROWS == 32


def test_every_swept_constant_exists():
    assert set(sweep.SWEEPS) <= set(vars(tuning))


def test_a_value_that_changes_the_model_is_reported():
    with pytest.raises(RuntimeError, match="BLOCK = 128 changes the model"):
        sweep.sweep("BLOCK", lambda fit: sweep.Timing(1.0, str(tuning.BLOCK)))
