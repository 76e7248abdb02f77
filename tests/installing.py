"""Installing Railbed outside its checkout, as a user would."""

import site
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"]


def build_wheel(folder):
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("railbed-*.whl")
    return wheel


def install(requirement, venv):
    """Returns the new `railbed` command. The 6 GB of dependencies are borrowed from this
    environment by path, which leaves out the .pth file that points at the checkout."""
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*UV, "pip", "install", "--python", venv, "--no-deps", requirement], check=True)
    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    return venv / "bin" / "railbed"
