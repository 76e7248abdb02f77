"""The families, and the ways to think. Of rows with one name, the first that fits is taken."""

from collections.abc import Container

from app.families.markup import Family, Thinking
from grammar_cache.notation import JSON, Notation


def _elements(
    key: tuple[str, str], value: tuple[str, str], string: tuple[str, str] | None = None
) -> Notation:
    """Write arguments as XML-like elements, which contain raw strings or else JSON."""
    values = Notation(string=string or value, other=value, inner=JSON)
    return Notation(braces=("", ""), comma="", key=key, inner=values)


def _tagged_json(tag: str, *parsers: str) -> Family:
    call = '{"name": "NAME", "arguments": ARGUMENTS}'
    calls = (f"<{tag}>\n{call}\n</{tag}>", f"<{tag}>{call}</{tag}>")
    return Family(parsers, calls, (f"<{tag}>",), separator="\n")


def _json_array(marker: str, parser: str, needs_token: str | None = None) -> Family:
    return Family(
        (parser,),
        ('{"name": "NAME", "arguments": ARGUMENTS}',),
        (marker,),
        section=(f"{marker}[", "]"),
        separator=", ",
        ids="nine characters" if parser == "mistral" else "any",
        needs_token=needs_token,
    )


def _qwen(tag: str, *parsers: str) -> Family:
    return Family(
        parsers,
        (f"<{tag}>\n<function=NAME>\nARGUMENTS</function>\n</{tag}>",),
        (f"<{tag}>",),
        separator="\n",
        arguments=_elements(("<parameter=", ">\n"), ("", "\n</parameter>\n")),
    )


def _glm(line_break: str, *parsers: str) -> Family:
    return Family(
        parsers,
        (f"<tool_call>NAME{line_break}ARGUMENTS</tool_call>",),
        ("<tool_call>",),
        separator=line_break,
        arguments=_elements(
            ("<arg_key>", f"</arg_key>{line_break}"), ("<arg_value>", f"</arg_value>{line_break}")
        ),
    )


def _gemma(opening: str, end: str, quote: str, parser: str) -> Family:
    return Family(
        (parser,),
        (f"{opening}call:NAMEARGUMENTS{end}",),
        (opening,),
        arguments=Notation(comma=",", key=("", ":"), string=(quote, quote)),
    )


def _deepseek(call: str, separator: str, parser: str) -> Family:
    return Family(
        (parser,),
        (f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>",),
        ("<｜tool▁calls▁begin｜>",),
        section=("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
        separator=separator,
    )


def _dsml(prefix: str, section: str, parser: str) -> Family:
    end = f"</{prefix}parameter>\n"
    return Family(
        (parser,),
        (f'<{prefix}invoke name="NAME">\nARGUMENTS</{prefix}invoke>\n',),
        (f"<{prefix}{section}>",),
        section=(f"\n\n<{prefix}{section}>\n", f"</{prefix}{section}>"),
        arguments=_elements(
            (f'<{prefix}parameter name="', '" string="'), ('false">', end), ('true">', end)
        ),
    )


_LLAMA_CALL = '{"name": "NAME", "parameters": ARGUMENTS}'

FAMILIES = (
    _tagged_json("tool_call", "hermes", "qwen3_json", "granite4"),
    _tagged_json("longcat_tool_call", "longcat"),
    _qwen("tool_call", "qwen3_coder", "qwen3_xml", "step3p5", "granite_toolcall_parser"),
    _qwen("seed:tool_call", "seed_oss"),
    _glm("\n", "glm45"),
    _glm("", "glm47"),
    Family(
        ("llama3_json", "llama4_json"),
        (_LLAMA_CALL, f"<|python_tag|>{_LLAMA_CALL}"),
        ('{"name": "', "<|python_tag|>"),
        separator="; ",
    ),
    Family(
        ("pythonic", "llama4_pythonic"),
        ("NAME(ARGUMENTS)",),
        (),
        section=("[", "]"),
        separator=", ",
        arguments=Notation(
            braces=("", ""),
            comma=", ",
            key=("", "="),
            inner=Notation(words=("None", "True", "False")),
        ),
    ),
    Family(
        ("mistral",),
        ("[TOOL_CALLS]NAME[ARGS]ARGUMENTS",),
        ("[TOOL_CALLS]",),
        ids="nine characters",
        needs_token="[ARGS]",
    ),
    _json_array("[TOOL_CALLS]", "mistral"),
    _gemma("<|tool_call>", "<tool_call|>", '<|"|>', "gemma4"),
    _gemma("<start_function_call>", "<end_function_call>", "<escape>", "functiongemma"),
    Family(
        ("openai",),
        (
            "<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS",
            "<|channel|>analysis to=functions.NAME <|constrain|>json<|message|>ARGUMENTS",
            " to=functions.NAME<|channel|>commentary json<|message|>ARGUMENTS",
        ),
        (),
        separator=None,  # A call ends with a stop token.
        answer_openings=(
            "<|channel|>final<|message|>",
            "<|channel|>final <|constrain|>json<|message|>",
        ),
        thinking=Thinking("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant"),
    ),
    _deepseek("function<｜tool▁sep｜>NAME\n```json\nARGUMENTS\n```", "\n", "deepseek_v3"),
    _deepseek("NAME<｜tool▁sep｜>ARGUMENTS", "", "deepseek_v31"),
    _dsml("｜DSML｜", "function_calls", "deepseek_v32"),
    _dsml("｜DSML｜", "tool_calls", "deepseek_v4"),
    _dsml("｜DSML｜ ", "calls", "deepseek_v41"),
    Family(
        ("kimi_k2",),
        (
            "<|tool_call_begin|>functions.NAME:INDEX"
            "<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|>",
        ),
        ("<|tool_calls_section_begin|>",),
        section=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
        ids="numbered",
    ),
    _json_array("<|tool_call|>", "granite", needs_token="<|tool_call|>"),
    _json_array("<tool_call>", "granite"),
    Family(
        ("granite-20b-fc",),
        ('<function_call> {"name": "NAME", "arguments": ARGUMENTS}',),
        ("<function_call>",),
        separator="\n",
    ),
    Family(
        ("minimax_m2",),
        ('<invoke name="NAME">\nARGUMENTS</invoke>\n',),
        ("<minimax:tool_call>",),
        section=("<minimax:tool_call>\n", "</minimax:tool_call>"),
        arguments=_elements(('<parameter name="', '">'), ("", "</parameter>\n")),
    ),
)

THINKING = {
    **dict.fromkeys(["qwen3", "deepseek_r1", "minimax_m2"], Thinking(gap="\n\n")),
    **dict.fromkeys(["glm45", "step3p5"], Thinking(gap="\n")),
    **dict.fromkeys(["glm47", "kimi_k2", "deepseek_v3", "deepseek_v4", "deepseek_v41"], Thinking()),
    "seed_oss": Thinking("<seed:think>", "</seed:think>"),
    "gemma4": Thinking("<|channel>thought\n", "<channel|>"),
    "mistral": Thinking("[THINK]", "[/THINK]", needs_token="[THINK]"),
}
"""The keys are the names of vLLM's reasoning parsers."""


def family_of(parser: str | None, tokens: Container[str]) -> Family | None:
    return next((row for row in FAMILIES if parser in row.parsers and fits(row, tokens)), None)


def thinking_of(parser: str | None, tokens: Container[str]) -> Thinking | None:
    row = THINKING.get(parser or "")
    return row if row and fits(row, tokens) else None


def fits(row: Family | Thinking, tokens: Container[str]) -> bool:
    return row.needs_token is None or row.needs_token in tokens
