"""The runtime's own behaviour: diagnoses, memory, and the text that it compiles."""

import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gputree.kernels.cuda.boosting.gradients import elementwise
from gputree.kernels.cuda.runtime import gpu as runtime
from gputree.kernels.cuda.runtime import sources
from gputree.kernels.cuda.runtime.gpu import Gpu, gpu_names, unusable_reason
from gputree.kernels.layouts import SPLIT
from tests.emulator import OutOfMemoryError, emulated_gpu
from tests.nvrtc import ARCHITECTURES, CompileError, compile_kernels

FEATURES = str(Path(__file__).with_name("features"))


def test_the_emulated_card_is_there_only_inside_the_context():
    before = sys.modules.get("cupy")
    with emulated_gpu(multiprocessors=3, shared_limit=50_000):
        assert (unusable_reason(), gpu_names()) == (None, ["Emulated GPU"])
        assert (Gpu().multiprocessors, Gpu().shared_limit) == (3, 50_000)
        with pytest.raises(RuntimeError, match="cuda:1: there is no GPU 1"):
            Gpu(1)
    assert sys.modules.get("cupy") is before


def test_without_cupy_the_extras_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "gputree[cuda12]" in unusable_reason()
    assert "gputree[cuda13]" in unusable_reason()
    assert gpu_names() == []


@pytest.mark.parametrize(
    ("status", "advice"),
    [(35, "driver"), (100, "CUDA_VISIBLE_DEVICES"), (3, "spawn"), (None, "libcudart is gone")],
)
def test_each_failure_to_start_has_its_advice(card, monkeypatch, status, advice):
    def count():
        error = RuntimeError("libcudart is gone")
        error.status = status
        raise error

    monkeypatch.setattr(sys.modules["cupy"].cuda.runtime, "getDeviceCount", count)
    assert advice in unusable_reason()


def test_a_child_of_a_process_that_used_cuda_is_told_to_spawn(gpu, monkeypatch):
    child = os.getpid() + 1
    monkeypatch.setattr(runtime, "os", SimpleNamespace(getpid=lambda: child))
    assert "'spawn'" in unusable_reason()


@pytest.mark.parametrize(
    "host",
    [
        np.arange(12).reshape(3, 4).T,
        np.array(2.5),
        np.empty((0, 3), np.uint8),
        np.arange(6).astype(SPLIT).reshape(2, 3)[:, ::2],
        np.empty(0, SPLIT),
    ],
)
def test_arrays_come_back_as_they_went(any_gpu, host):
    uploaded = any_gpu.upload(host)
    assert uploaded.flags.c_contiguous
    np.testing.assert_array_equal(any_gpu.read(uploaded), host, strict=True)


def test_adopting_shares_the_memory(any_gpu):
    whole = any_gpu.upload(np.arange(6.0))
    foreign = SimpleNamespace(__cuda_array_interface__=whole[1::2].__cuda_array_interface__)
    any_gpu.adopt(foreign)[...] = 0
    assert whole.tolist() == [0, 0, 2, 0, 4, 0]


def test_memory_is_counted_runs_out_and_is_freed():
    with emulated_gpu(memory=4096) as card:
        gpu = Gpu()
        view = gpu.empty(3000, np.uint8)[:10]
        assert gpu.free_bytes() == 1024
        with pytest.raises(OutOfMemoryError) as caught:
            gpu.zeros(1025, np.uint8)
        assert isinstance(caught.value, MemoryError)
        del view
        assert (card.live_bytes, card.peak_bytes) == (0, 3072)


def test_an_empty_grid_launches_nothing(gpu, card):
    fill = gpu.kernel(FEATURES, "fill")
    out = gpu.zeros(1, np.float32)
    fill((3, 0), 32, out, np.int32(1), np.float32(5))
    assert (card.launches, out.item()) == (0, 0)
    fill(1, 32, out, np.int32(1), np.float32(5))
    assert (card.launches_by_name, out.item()) == ({"fill": 1}, 5)


def test_a_kernel_takes_only_contiguous_arrays_of_its_own_device():
    with emulated_gpu(devices=2):
        fill = Gpu(0).kernel(FEATURES, "fill")
        rest = (np.int32(1), np.float32(5))
        with pytest.raises(TypeError, match="not C-contiguous"):
            fill(1, 32, Gpu(0).empty(4, np.float32)[::2], *rest)
        with pytest.raises(ValueError, match="different from the current device"):
            fill(1, 32, Gpu(1).empty(4, np.float32), *rest)


def test_threads_may_launch_at_once(any_gpu):
    def work(value):
        out = any_gpu.empty(32, np.float32)
        any_gpu.kernel(FEATURES, "fill")(1, 32, out, np.int32(32), np.float32(value))
        return any_gpu.read(out).mean()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == list(range(200))


def test_a_source_imports_constants_and_records_from_python(tmp_path):
    (tmp_path / "k.cu").write_text(
        "#pragma from gputree.kernels.layouts import MAX_ROWS, NO_WEIGHT, SPLIT\n"
        "#pragma from gputree.kernels.rules.arithmetic import GOLDEN, RngStream\n"
        "#pragma from gputree.kernels.rules.splits import NEARLY, NO_SCORE\n"
        "static_assert(MAX_ROWS == 2147483647 && sizeof(MAX_ROWS) == 4 && RngStream::ROOT == 2);\n"
        "static_assert(GOLDEN == 0x9E3779B97F4A7C15ull && GOLDEN > 0 && NO_WEIGHT == 0x1p-1074);\n"
        "static_assert(NEARLY == 1 - 1e-12 && NO_SCORE == -1.0);\n"
        f"static_assert(sizeof(Split) == {SPLIT.itemsize} && sizeof(Split::gain) == 8);\n"
    )
    assert "warning" not in compile_kernels(str(tmp_path / "k")).log


def test_headers_and_macros_are_part_of_the_compiled_text(tmp_path):
    (tmp_path / "k.cu").write_text('#include "a.cuh"\n#include "a.cuh"\nT x = ON;\nwrong;\n')
    header = tmp_path / "a.cuh"
    file = str(tmp_path / "k")
    header.write_text("#pragma once\nstruct Before {};\n")
    text = sources.source(file, T=np.uint16, ON=True)
    assert text.startswith("#define ON 1\n#define T unsigned short\n")
    assert text.count("struct Before") == 1
    header.write_text("struct After {};\n")
    assert "struct After" in sources.source(file)
    with pytest.raises(CompileError, match=r"k\.cu\(4\): error"):
        compile_kernels(file, T=np.uint16, ON=True)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_nvrtc_gives_ptx_a_report_and_machine_code(arch):
    compiled = compile_kernels(FEATURES, arch, ["histogram<int, 4>"])
    assert f".target sm_{arch}" in compiled.ptx
    assert "histogramIiLi4E" in compiled.log
    assert "0 bytes spill stores" in compiled.log
    assert "ATOMS" in compiled.sass()


def test_nvrtc_is_given_cupys_flags(tmp_path):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void k(float* p) { *p += p[1] * p[2]; }')
    ptx = compile_kernels(str(tmp_path / "k")).ptx
    assert "mul.rn.ftz.f32" in ptx
    assert "fma" not in ptx


def test_a_card_leaves_nothing_behind_to_slow_later_tests():
    with emulated_gpu():
        gpu = Gpu()
        exps = elementwise(gpu, "exps", gpu.zeros(1, np.float64))
        gpu.later_reader()(exps, np.empty(1))
        cupy = weakref.ref(sys.modules["cupy"])
    del gpu
    gc.collect()
    assert cupy() is None
