import json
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
from deploy.launcher import LaunchError, require_gpus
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
        ({"replicas": {"min": 0, "max": 2}}, "min must be 1 or more"),
        ({"store": "memory:///"}, "a URL with s3://"),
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


def environment_of(command, home, **env):
    """What a program of that name finds, in an interpreter with our `.pth` file."""
    program, *words = command.split()
    (script := home / program).write_text("import json, os; print(json.dumps(dict(os.environ)))")
    env |= {"HOME": str(home), "PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
    return env, json.loads(subprocess.check_output([sys.executable, script, *words], env=env))


@pytest.mark.parametrize(
    "command", ["serve run config.yaml", "serve run --address=local a:b", "ray start --head"]
)
def test_a_command_that_starts_ray_gets_the_environment_that_stops_its_probe(tmp_path, command):
    _, found = environment_of(command, tmp_path)
    assert (Path(found["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}\n"


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("ray job list", {}),
        ("ray up cluster.yaml", {}),
        ("serve deploy config.yaml", {}),
        ("serve run -a ray://far:10001 a:b", {}),
        ("serve run a:b", {"RAY_ADDRESS": "far:6379"}),
    ],
)
def test_a_command_that_only_talks_to_a_cluster_is_left_alone(tmp_path, command, env):
    given, found = environment_of(command, tmp_path, **env)
    assert found == given


def test_a_command_finds_the_token_of_a_local_ray_and_keeps_it_from_a_remote_one(tmp_path):
    token = Path(environment_of("ray start", tmp_path)[1]["HOME"], ".ray", "auth_token")
    token.parent.mkdir()
    token.touch()
    _, found = environment_of("ray status", tmp_path)
    assert (found["HOME"], found["RAY_AUTH_TOKEN_PATH"]) == (str(tmp_path), str(token))
    given, found = environment_of("ray status --address far:6379", tmp_path)
    assert found == given


def test_the_check_for_gpus_counts_the_replicas_to_start_with():
    pair = {"model": "m", "engine": {"tensor_parallel_size": 2}}
    settings = [Settings(**pair, replicas=3), Settings(**pair, replicas={"min": 1, "max": 9})]
    require_gpus(settings, 8)
    with pytest.raises(LaunchError, match="needs 8 GPUs"):
        require_gpus(settings, 7)
