"""Tools as people send them: sloppy, custom, and of Anthropic's types."""

import pytest

from app.api.dialects.custom_tools import InputReader, as_arguments
from app.api.request.lenient_tools import MAX_ATTEMPTS
from app.errors import InvalidRequest
from app.families.blame import ToolRefused
from tests.families.model import CHAT, MESSAGES, RESPONSES, asking, written
from tests.grammar_cache.support import record

WHOLE = {"type": "integer"}
SOUND = {"name": "sound", "parameters": record(n=WHOLE)}
PATCH = 'start: "*** " NAME "\\n" line+\nNAME: /[a-z]+/\nline: "+" /[^\\n]+/ "\\n"\n'


def takes(exchange, name, arguments):
    return exchange.allows(written(exchange.plan.output_markup.family, [(name, arguments)]))


@pytest.mark.parametrize(
    ("parameters", "right", "wrong"),
    [
        ({"properties": {"a": {**WHOLE, "required": False}}}, {}, {"a": "x"}),
        ({"properties": {"a": {**WHOLE, "required": True}}}, {"a": 1}, {}),
        (record(a={"type": "int"}), {"a": 1}, {"a": 1.5}),
        ({"type": "dict", "properties": {"a": "Float"}}, {"a": 1.5}, {"a": "x"}),
        ({"properties": []}, {}, {"a": 1}),
        (record(a={"$ref": "#/$defs/Gone"}, b=WHOLE), {"a": [], "b": 1}, {"a": [], "b": []}),
        (record(a={"type": "string", "pattern": "(", "maxLength": 1}), {"a": "x"}, {"a": "xy"}),
        (record(a={"enum": []}, b=WHOLE), {"a": 1, "b": 1}, {"a": 1}),
        (record(a={**WHOLE, "minimum": "1", "maximum": 3}), {"a": 0}, {"a": 4}),
    ],
)
def test_a_sloppy_tool_is_held_to_what_can_be_read(stand_in, parameters, right, wrong):
    tool = {"name": "f", "parameters": parameters}
    server = stand_in.serving("hermes")
    exchange = server.ask(asking(CHAT, [SOUND, tool], "required"))
    assert exchange.loosen() == 2
    assert takes(exchange, "f", right) and not takes(exchange, "f", wrong)
    assert [bool(tool.warnings) for tool in exchange.demands.tools.values()] == [False, True]
    with pytest.raises(ToolRefused, match=r"^The tool 'f': (?!.*/format)"):
        server.ask(asking(CHAT, [SOUND, {**tool, "strict": True}])).loosen()


def test_any_number_of_faults_takes_a_few_attempts(stand_in):
    def attempts(schema):
        tools = [{"name": f"f{number}", "parameters": record(a=schema)} for number in range(20)]
        return stand_in.serving("hermes").ask(asking(CHAT, tools)).loosen()

    assert attempts({"type": "int"}) == 2
    assert attempts({"pattern": "("}) == MAX_ATTEMPTS + 1


def test_a_sloppy_tool_under_a_parser_with_no_row(stand_in):
    tool = {"name": "f", "parameters": record(a={"type": "int"})}
    assert stand_in.serving("mimo").ask(asking(CHAT, [tool])).loosen() == 2


def custom(syntax, definition):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"tools": [{"type": "custom", "name": "edit", "format": grammar}]}


@pytest.mark.parametrize("parser", ["hermes", "qwen3_coder", "kimi_k2", "gemma4", "pythonic"])
@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        (custom("lark", PATCH), '*** a\n+say("\\n")\n+é\t\n', "*** a\\n+b\\n"),
        (custom("regex", r'"[a-z]{1,3}"\\?'), '"abc"\\', '"abcd"'),
    ],
    ids=["lark", "regex"],
)
def test_a_custom_tools_input_is_held_to_its_grammar(stand_in, parser, body, right, wrong):
    exchange = stand_in.serving(parser).ask(body, RESPONSES)
    text = written(exchange.plan.output_markup.family, [("edit", {"input": right})])
    assert exchange.read(text).calls == [("edit", {"input": right})]
    assert not takes(exchange, "edit", {"input": wrong})
    assert body["tools"][0]["format"]["definition"] in exchange.request.tools[0].description


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (
            custom("lark", "start: (missing"),
            ToolRefused,
            "^The tool 'edit': line 1, column 16: the gr",
        ),
        (custom("regex", "("), ToolRefused, "^The tool 'edit': line 1, column 1: the regex"),
        (custom("lark", " "), ToolRefused, "^The tool 'edit': `grammar` is empty"),
        (custom("peg", "a"), InvalidRequest, "lark or regex"),
    ],
)
def test_a_broken_custom_tool_is_named(stand_in, body, error, message):
    with pytest.raises(error, match=message):
        stand_in.serving("hermes").ask(body, RESPONSES).loosen()


def test_an_input_comes_out_of_its_arguments_however_they_are_split():
    text = 'a "b" \\ \n 🚂 é'
    for arguments in (as_arguments(text), as_arguments(text).replace("🚂", "\\ud83d\\ude82")):
        reader = InputReader()
        assert "".join(map(reader.add, arguments)) == InputReader().add(arguments) == text


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        ("bash_20250124", {"command": "ls"}, {}),
        ("text_editor_20250124", {"command": "undo_edit", "path": "1"}, {"command": "view"}),
        (
            "text_editor_20250728",
            {"command": "view", "path": "a", "view_range": [1, -1]},
            {"command": "undo_edit", "path": "a"},
        ),
        ("memory_20250818", {"command": "delete", "path": "a"}, {"command": "delete"}),
    ],
)
def test_anthropics_tools_that_a_client_runs(stand_in, kind, right, wrong):
    exchange = stand_in.serving("qwen3_coder").ask(
        {"tools": [{"type": kind, "name": "t"}]}, MESSAGES
    )
    assert exchange.read(written(exchange.plan.output_markup.family, [("t", right)])).calls == [
        ("t", right)
    ]
    assert not takes(exchange, "t", wrong)


@pytest.mark.parametrize(
    ("kind", "message"),
    [("web_search_20250305", "runs no tools"), ("computer_20250124", "input_schema")],
)
def test_anthropics_other_tools_are_refused(stand_in, kind, message):
    with pytest.raises(InvalidRequest, match=f"{kind}.*{message}"):
        stand_in.serving("hermes").ask({"tools": [{"type": kind, "name": "t"}]}, MESSAGES)
