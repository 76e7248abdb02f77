"""The code that runs in each of vLLM's workers."""

from typing import Any

from vllm.platforms import current_platform

from app.engine.seam.releases import installed_release
from app.engine.worker.drafts import take_schedulers_drafts
from app.engine.worker.first_choices import report_first_choices


class WorkerExtension:
    """vLLM mixes this into its worker class."""

    def extend_model_runner(self: Any, has_our_drafts: bool) -> None:
        if not installed_release().uses_old_runner(self.vllm_config):
            report_first_choices(self.model_runner)
            if has_our_drafts:
                take_schedulers_drafts(self.model_runner)
            return
        from app.engine.worker.runner import extend  # Later releases have no old runner.

        extend(self.model_runner, has_our_drafts=has_our_drafts)


# A worker imports this module just after registering vLLM's own kernels. Later would be too late:
# registering scans every module, and fails on those that the n-gram proposer loads.
if current_platform.is_cpu() and installed_release().has_old_runner:
    from app.engine.worker.kernels import correct_cpu_kernels

    correct_cpu_kernels()
