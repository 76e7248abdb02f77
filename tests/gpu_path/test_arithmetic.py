import pytest

from tests.gpu_path.interpreter import run_tests


@pytest.mark.timeout(1800)
def test_drafts_and_jumps_compute_what_a_prefill_does(release, tmp_path):
    run_tests(release, tmp_path, "tests/gpu_path/arithmetic.py")
