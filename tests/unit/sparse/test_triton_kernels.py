import os
import subprocess
import sys

import pytest
import torch

from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.sparse import (
    CHANNELS,
    LAYERS,
    assert_matches_reference,
    create_random_level,
)


def run_in_subprocess(function, **environment):
    """Triton reads TRITON_INTERPRET when it is imported."""
    pytest.importorskip("triton", reason="torch installs Triton only on Linux")
    command = [sys.executable, "-c", f"from {__name__} import {function.__name__} as function; function()"]
    result = subprocess.run(
        command, cwd=REPOSITORY_ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def check_interpreted_kernels():
    for convolution_type in LAYERS:
        for channels in CHANNELS:
            assert_matches_reference(
                "triton", convolution_type, *channels, channels[0] != 16, create_random_level(3, (70, 9), 6)
            )
    assert_matches_reference("triton", "window", 4, 4, True, create_random_level(1))  # several row partitions


def compile_kernels():
    import triton
    from triton.backends.compiler import GPUTarget

    from pcc.sparse import triton_kernels as kernels

    for dtype, type_name in ((torch.bfloat16, "*bf16"), (torch.float32, "*fp32"), (torch.float16, "*fp16")):
        pointers = dict.fromkeys(("features", "output", "gradient"), type_name)
        pointers |= {"table": "*i32", "weight": "*fp32", "bias": "*fp32", "sums": "*fp32"}
        for kernel in (kernels.gather_matmul_kernel, kernels.weight_gradient_kernel):
            for channels in kernels.VECTOR_SIZES:
                constants, names = kernels.select_constants(channels, dtype), kernel.arg_names
                signature = {
                    name: "constexpr" if name in constants else pointers.get(name, "i32") for name in names
                }
                alignment = {
                    (names.index(name),): [["tt.divisibility", 16]] for name in names if name in pointers
                }
                source = triton.compiler.ASTSource(kernel, signature, constants, alignment)
                compiled = triton.compile(source, GPUTarget("cuda", 90, 32), kernels.LAUNCH_OPTIONS)
                assert compiled.asm["cubin"]
                assert "mma" in compiled.asm["ptx"]
                # The minimum of any GPU since compute capability 8.0.
                assert compiled.metadata.shared <= 99 * 1024


@pytest.mark.slow
def test_triton_kernels_match_reference_in_interpreter():
    run_in_subprocess(check_interpreted_kernels, TRITON_INTERPRET="1")


@pytest.mark.slow
def test_triton_kernels_compile_for_sm_90(tmp_path):
    run_in_subprocess(compile_kernels, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))
