import ast
import inspect
import pkgutil
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import vllm

import app.engine
from app.engine.seam.hooks import check_vllm, hooks_of, moved_hooks
from app.engine.seam.releases import RELEASES, UnsupportedVllm, installed_release, release_of
from tests import sampling_fields as fields

VLLM, OURS = Path(vllm.__file__).parent, Path(app.engine.__file__).parent
HOOKED = {hook.name for version in RELEASES for hook in hooks_of(version)}
NOT_VLLMS = {"_actions", "_replace", "_type_adapter"}  # argparse's, a tuple's and FastAPI's


def test_the_installed_vllm_has_every_hook():
    check_vllm()


@pytest.mark.parametrize("version", ["0.31.0", "0.35.0", "0.36.1", "0.36.0.dev3"])
def test_any_other_release_is_refused_by_name(version):
    with pytest.raises(UnsupportedVllm, match=rf"0\.32\.0 or 0\.36\.0, and {version} is installed"):
        release_of(version)


def test_a_local_build_is_its_release():
    assert release_of("0.32.0+cpu").version == "0.32.0"


def test_what_moved_is_named(tmp_path):
    version = installed_release().version
    for hook in hooks_of(version):
        path = Path(*hook.module.split("."))
        path = path / "__init__.py" if (VLLM / path).is_dir() else path.with_suffix(".py")
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(VLLM / path, tmp_path / path)
    for file, old, new in [
        ("v1/core/sched/scheduler.py", "is_stale: bool", "is_late: bool"),
        ("v1/request.py", "drop_stale_output", "drops_output"),
    ]:
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    changed, gone = moved_hooks(version, tmp_path)
    assert "is now _update_request_with_output(request, new_token_ids, is_late)" in changed
    assert gone.startswith("vllm.v1.request.Request.drop_stale_output is gone")


def test_the_table_has_every_method_that_we_override():
    overridden = set()
    for module in pkgutil.walk_packages([str(OURS)], "app.engine.", onerror=lambda _: None):
        if module.name.startswith("app.engine.worker") and not installed_release().has_old_runner:
            continue
        for _, ours in inspect.getmembers(import_module(module.name), inspect.isclass):
            if ours.__module__ == module.name:
                theirs = [vars(base) for base in ours.__mro__ if base.__module__[:5] == "vllm."]
                methods = (name for name, value in vars(ours).items() if inspect.isfunction(value))
                overridden |= {name for name in methods if any(name in base for base in theirs)}
    assert "_free_request" in overridden
    assert overridden - HOOKED == {"__init__", "error"}  # argparse's


def test_the_table_has_every_private_name_that_we_reach_for():
    trees = [ast.parse(path.read_bytes()) for path in OURS.rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    private = {node.attr for node in attributes if node.attr[0] == "_" and node.attr[1] != "_"}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    assert "_get_constraint_bounds" in private
    assert private - own - HOOKED == NOT_VLLMS


def test_every_field_of_vllms_requests_is_sent_in_pairs_or_known_not_to_sample():
    known = {*fields.SAMPLING, *fields.IN_EVERY_REQUEST, *fields.NOT_SAMPLING}
    assert fields.fields_of_vllm() - known == set()
