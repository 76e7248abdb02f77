import json
import subprocess
import sys
import uuid

import pytest
from pydantic import create_model

from tests.live import record

MISSPELT = record(n={"type": "integer", "minimun": 1})


def new_name():
    """So that no earlier run has compiled it."""
    return f"n{uuid.uuid4().hex[:8]}"


@pytest.mark.parametrize("stream", [False, True])
def test_a_warning_is_described_and_counted_on_a_hit_too(server, stream):
    (warning,) = server.compile(json=MISSPELT).json()["warnings"]
    assert warning.keys() == {"pointer", "message"}
    assert warning["pointer"] == "/properties/n/minimun" and "'minimum'" in warning["message"]
    headers = server.chat(
        structured_outputs={"json": MISSPELT}, max_tokens=1, stream=stream
    ).headers
    assert (headers["x-grammar-cache"], headers["x-grammar-warnings"]) == ("replica", "1")


def test_a_sound_constraint_has_none(server):
    assert server.compile(regex="a").json()["warnings"] == []
    assert "x-grammar-warnings" not in server.chat(structured_outputs={"regex": "a"}).headers


def test_warmed_mcp_tools_are_a_hit_for_chat(server, tmp_path):
    name = new_name()
    listed = {"tools": [{"name": name, "inputSchema": MISSPELT}]}
    (tmp_path / "tools.json").write_text(json.dumps(listed))
    command = [sys.executable, "-c", "from railbed.cli import main; main()", "warm", tmp_path]
    options = [f"--url={server.url}", f"--api-key={server.api_key or 'unused'}"]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"warning at /properties/n/minimun: The tool '{name}'" in result.stdout
    tools = [{"type": "function", "function": {"name": name, "parameters": MISSPELT}}]
    headers = server.chat(tools=tools, max_tokens=1).headers
    assert (headers["x-grammar-cache"], headers["x-grammar-warnings"]) == ("replica", "1")
    assert name in headers["x-tool-warnings"]


def test_a_warmed_pydantic_schema_is_a_hit_for_the_sdks_parse(server):
    model = create_model("Answer", **{new_name(): (bool, ...)})
    assert server.compile(json=model.model_json_schema()).json()["cache"] == "miss"
    response = server.openai.chat.completions.with_raw_response.parse(
        model=server.model, response_format=model, **server.chat_body()
    )
    assert response.headers["x-grammar-cache"] == "replica"
    assert isinstance(response.parse().choices[0].message.parsed, model)
