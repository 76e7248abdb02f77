import subprocess
import sys

import pytest

from tests.installing import ROOT, build_wheel, install
from tests.test_batch_support import serving

DATA_FILES = [
    "deploy/config.yaml",
    "deploy/profiles/cpu.yaml",
    "app/engine/start/chat_templates/chatml_tools.jinja",
    "app/api/playground/static/index.html",
]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_is_whole(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    requirement = build_wheel(tmp_path) if source == "wheel" else f"railbed @ git+{ROOT.as_uri()}"
    command = install(requirement, tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    assert [name for name in DATA_FILES if not (packages / name).exists()] == []
    assert not (packages / "bench").exists()
    code = "from deploy import config_file as c; c.load_config(None); print(c.__file__)"
    loaded = subprocess.check_output(
        [command.with_name("python"), "-c", code], cwd=tmp_path, text=True
    )
    assert loaded.startswith(str(packages))
    usage = subprocess.check_output([command, "--help"], cwd=tmp_path, text=True)
    assert all(name in usage for name in ("serve", "check", "warm", "batch", "key", "bench"))
    examples = ROOT / "examples"
    subprocess.run(
        [command, "check", examples / "order.json", "--strict"], cwd=tmp_path, check=True
    )
    with serving() as stub:
        words = ["batch", examples / "requests.jsonl", "out.jsonl", f"--url={stub.url}"]
        assert b"2 answered" in subprocess.check_output([command, *words], cwd=tmp_path)


def test_help_imports_nothing_heavy():
    code = "import sys, railbed.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "ray", "vllm", "xgrammar", "transformers", "numpy"} & set(modules)
