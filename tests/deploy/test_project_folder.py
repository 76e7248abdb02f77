"""Railbed in a user's project, whose own modules may have the names of Railbed's packages."""

import os
import subprocess
import sys

import pytest

from tests.installing import ROOT

SHADOW = "raise SystemExit('a module of the user shadowed one of ours')"


def python(folder, *words, **env):
    env = {**os.environ, **env}
    return subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True)


@pytest.mark.parametrize("name", ["app.py", "app/__init__.py", "deploy/app.py", "grammar_cache.py"])
def test_the_settings_import_and_the_users_other_modules_still_do(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(SHADOW)
    (tmp_path / "mine.py").touch()
    result = python(tmp_path, "-c", "import deploy.settings, mine")
    assert result.returncode == 0, result.stderr


def test_a_command_works_with_the_project_on_pythonpath(tmp_path):
    (tmp_path / "app.py").write_text(SHADOW)
    command = ["-c", "from railbed.cli import main; main()", "key", "search"]
    result = python(tmp_path, *command, PYTHONPATH=f".{os.pathsep}{ROOT}")
    assert b"sha256" in result.stdout, result.stderr


def test_the_workers_of_a_local_ray_import_our_deploy_before_the_users(tmp_path):
    (tmp_path / "deploy.py").write_text(SHADOW)
    # Ray adds the working directory after Python has read the `.pth` files.
    code = (
        f"import site, sys; site.addpackage({str(ROOT / 'deploy')!r}, 'serve_command.pth', None); "
        "sys.path.insert(0, '.'); import deploy.settings"
    )
    result = python(tmp_path, "-Pc", code, RAILBED_USER_HOME=str(tmp_path))
    assert result.returncode == 0, result.stderr
