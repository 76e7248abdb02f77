"""The code that vLLM runs on a GPU, on a CPU: the V2 model runner and async scheduling, with its
Triton kernels interpreted. That shows scheduling and sampling, and nothing of CUDA or of speed."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASES = ["0.32", "0.36"]
_WIDE = 1 << 16
_OVER_THE_VOCABULARY = {
    "_apply_grammar_bitmask_kernel",
    "_compute_local_logits_stats_kernel",
    "_gumbel_sample_kernel",
    "_min_p_kernel",
    "_penalties_kernel",
    "_ranks_kernel",
    "_resample_kernel",
    "_temperature_kernel",
    "_topk_log_softmax_kernel",
}


def official_vllm(release):
    """Where `make test-gpu-path` installs it."""
    return ROOT / ".venv" / "gpu-path" / release


def environment(release, folder):
    """For a server's processes. vLLM finds its plugins among the installed distributions."""
    distribution = folder / "plugin" / "gpu_path-0.dist-info"
    distribution.mkdir(parents=True, exist_ok=True)
    (distribution / "METADATA").write_text("Name: gpu-path\nVersion: 0\n")
    (distribution / "entry_points.txt").write_text(
        f"[vllm.general_plugins]\ngpu_path = {__name__}:{set_up.__name__}\n"
    )
    paths = [official_vllm(release), distribution.parent, ROOT]
    return {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "TRITON_INTERPRET": "1",
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_USE_V2_MODEL_RUNNER": "1",
        "CUDA_VISIBLE_DEVICES": "",
        # vLLM would bind both releases' servers to the first core.
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
    }


def run_tests(release, folder, *selection):
    """Run tests in a process that has this release, and whose engines stay in it."""
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={folder / 'tests'}", *selection]
    env = {**os.environ, **environment(release, folder), "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]


def set_up():
    """vLLM calls this in each of its processes."""
    import vllm
    from vllm.platforms.cpu import CpuPlatform
    from vllm.v1.sample.ops import topk_topp_sampler

    from tests.gpu_path import older_kernels

    update = CpuPlatform.check_and_update_config

    def update_all_but_async_scheduling(config):
        was_on = config.scheduler_config.async_scheduling
        update(config)
        config.scheduler_config.async_scheduling = was_on

    CpuPlatform.check_and_update_config = staticmethod(update_all_but_async_scheduling)
    # The interpreter cannot run this one kernel, so vLLM's PyTorch form of it stands in.
    topk_topp_sampler.HAS_TRITON = False
    topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch
    _hasten_interpreter()
    if vllm.__version__ != "0.32.0":
        CpuPlatform.import_kernels()
        older_kernels.adapt()


def _hasten_interpreter():
    """Each block of a kernel costs milliseconds of Python, so those that go over the vocabulary get
    wide blocks. And Triton would prepare its language again for each call inside a kernel."""
    from triton import cdiv
    from triton.runtime import interpreter
    from vllm.v1.worker import mamba_utils

    mamba_utils._TEMPORAL_TILES = 1
    builder, run = interpreter.interpreter_builder, interpreter.InterpretedFunction.run
    builder.options = replace(builder.options, sanitize_overflow=False)
    prepare, prepared = interpreter._patch_lang, {}

    def prepare_once(function):
        if function.__module__ not in prepared:
            prepared[function.__module__] = prepare(function)
        return prepared[function.__module__]

    def run_wide(kernel, *args, grid, **kwargs):
        prepared.clear()
        if kernel.__name__ in _OVER_THE_VOCABULARY:
            rows, *blocks = grid(kwargs) if callable(grid) else grid
            grid = (rows, *(cdiv(count * kwargs["BLOCK_SIZE"], _WIDE) for count in blocks))
            kwargs["BLOCK_SIZE"] = _WIDE
            for name, arg in zip(kernel.arg_names, args, strict=False):
                if name.endswith(("local_max_ptr", "local_sumexp_ptr")):  # of blocks that are gone
                    arg.fill_(0 if "sumexp" in name else float("-inf"))
        return run(kernel, *args, grid=grid, **kwargs)

    interpreter._patch_lang = prepare_once
    interpreter.InterpretedFunction.run = run_wide
