import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import BaseModel
from typer.testing import CliRunner

from bench.servers import default_config
from deploy.builder import build
from deploy.config_file import ConfigError, load_config
from deploy.placement import replica_options, with_executor
from deploy.settings import Autoscaling, Settings
from railbed.cli import cli

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"draft": True}, "args.draft: Extra"),
        ({"limits": {"body_size": "big"}}, "args.limits.body_size"),
        ({"compiler": {"deadline": 1}}, "args.compiler.deadline"),
        ({"replicas": {"min": 3, "max": 2}}, "min is above max"),
        ({"engine": {"tensor_parallel_size": "two"}}, "whole number"),
        ({"jump_forward": "often"}, "args.jump_forward"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, args, message):
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(default_config(**args)))
    with pytest.raises(ConfigError, match=message):
        load_config(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [", "line 1"), ("", "no mapping"), ("http_option: {}\napplications: []", "http_option")],
)
def test_a_wrong_file_is_named(tmp_path, text, message):
    (path := tmp_path / "config.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_config(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (ROOT / "config.yaml").read_text().replace("\n", "\r\n")
    (path := tmp_path / "config.yaml").write_bytes(text.encode("utf-8-sig"))
    assert load_config(path) == load_config(None)


def test_another_model_keeps_its_own_chat_template():
    args = load_config(None, "Qwen/Qwen3-0.6B")["applications"][0]["args"]
    assert args["model"] == "Qwen/Qwen3-0.6B" and "chat_template" not in args["engine"]
    assert args["engine"]["tool_call_parser"] == args["engine"]["reasoning_parser"] == "auto"


def test_flags_take_the_place_of_the_configs_engine_options(monkeypatch):
    def engine_of(*words):
        result = CliRunner().invoke(cli, ["serve", *words])
        assert result.exit_code == 0, result.output
        return launched.pop()["applications"][0]["args"]["engine"]

    launched = []
    monkeypatch.setattr("deploy.launcher.launch", lambda config, *_, **__: launched.append(config))
    engine = engine_of("a/b", "--tool-call-parser", "glm47", "--reasoning-parser", "none")
    assert (engine["tool_call_parser"], engine["reasoning_parser"]) == ("glm47", None)
    assert engine["enable_auto_tool_choice"]
    assert not engine_of("--tool-call-parser", "none")["enable_auto_tool_choice"]
    engine = engine_of("-e", "block-size=64", "-e", "dtype=half", "-e", 'hf_overrides={"a": "="}')
    assert (engine["block_size"], engine["dtype"]) == (64, "half")
    assert engine["hf_overrides"] == {"a": "="}
    assert "NAME=VALUE" in CliRunner().invoke(cli, ["serve", "-e", "dtype"]).output


@pytest.mark.parametrize(
    ("tensor", "pipeline", "across", "executor", "gpus", "bundles"),
    [(1, 1, False, "uni", 1, 0), (4, 2, False, "mp", 8, 0), (4, 2, True, "ray", 0, 8)],
)
def test_parallelism_sets_resources_and_executor(tensor, pipeline, across, executor, gpus, bundles):
    engine = {"tensor-parallel-size": tensor, "pipeline_parallel_size": pipeline}
    settings = Settings(model="m", engine=engine, across_nodes=across)
    options = replica_options(settings)
    assert with_executor(settings).engine["distributed_executor_backend"] == executor
    assert options["ray_actor_options"]["num_gpus"] == gpus
    assert [bundle["GPU"] for bundle in options.get("placement_group_bundles", [])] == [1] * bundles
    assert not settings.drafts
    build(settings)


def test_every_setting_is_documented():
    def names(model, prefix=""):
        for name, field in model.model_fields.items():
            if isinstance(field.default, BaseModel):
                yield from names(type(field.default), f"{name}.")
            else:
                yield prefix + name

    page = (ROOT / "docs" / "configuration.md").read_text()
    settings = [*names(Settings), *names(Autoscaling, "replicas.")]
    assert [name for name in settings if f"`{name}`" not in page] == []


def test_a_plain_serve_command_gets_the_environment_that_stops_rays_probe(tmp_path):
    (script := tmp_path / "serve").write_text("import os; print(os.environ['HOME'])")
    env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    home = subprocess.check_output([sys.executable, script], env=env, text=True).strip()
    assert (Path(home) / "ray_bootstrap_config.yaml").read_text() == "{}\n"
