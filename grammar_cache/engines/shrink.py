"""Shrinking xgrammar's serialized form from quadratic size to linear.

xgrammar writes the whole automaton once for each rule. Here each rule keeps only the states it
reaches. This depends on the pinned releases' format, so a test compares masks before and after.
"""

import re
from typing import Any

import msgspec

_BYTES_PER_EDGE = 17
_AUTOMATON_START = '"complete_fsm":'
_AUTOMATON_END = ',"per_rule_fsms":'


class _Compiled(msgspec.Struct):
    grammar: dict[str, Any]
    tokenizer_metadata: msgspec.Raw
    adaptive_token_mask_cache: list[tuple[list[int], msgspec.Raw]]
    version: str = msgspec.field(name="__VERSION__")


def shrink(serialized: str) -> bytes:
    end = serialized.index(_AUTOMATON_END)
    copy = serialized[serialized.rindex(_AUTOMATON_START, 0, end) + len(_AUTOMATON_START) : end]
    # Dropping the copies as text avoids parsing them.
    compiled = msgspec.json.decode(
        serialized[:end] + serialized[end:].replace(copy, "null"), type=_Compiled
    )
    whole = compiled.grammar["complete_fsm"]
    numbering = [_keep_reachable(entry[0], whole) for entry in compiled.grammar["per_rule_fsms"]]
    for state, _ in compiled.adaptive_token_mask_cache:
        rule, element = state[0], state[2]
        state[2] = numbering[rule][element]
    return msgspec.json.encode(compiled)


def _keep_reachable(rule: list[Any], whole: dict[str, Any]) -> dict[int, int]:
    """Give the rule an automaton of its own, and return the new number of each state."""
    edges, offsets = whole["edges"]["data_"], whole["edges"]["indptr_"]
    start, ends = rule[1], rule[2]
    states = list(dict.fromkeys([start, *ends]))
    numbers = {state: number for number, state in enumerate(states)}
    kept, kept_offsets = [], [0]
    for state in states:
        for low, high, target in edges[offsets[state] : offsets[state + 1]]:
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            kept.append([low, high, numbers[target]])
        kept_offsets.append(len(kept))
    rule[0] = {
        "edges": {"data_": kept, "indptr_": kept_offsets},
        "edge_aux_data": whole["edge_aux_data"],
        "edge_num": len(kept),
    }
    rule[1], rule[2], rule[4] = numbers[start], [numbers[end] for end in ends], len(kept)
    return numbers


def predict_unshrunk_bytes(printed_grammar: str) -> int:
    """Estimate the serialized size from the printed grammar, since printing takes linear time."""
    rules = printed_grammar.count("::=")
    bodies = re.sub(r" \(=.*", "", printed_grammar)
    # A name is one edge, and a counted repeat inside a regex is several for each count.
    edges = len(re.sub(r"\w+_\w+|\\\\x..|[ ()|]", "", bodies)) + rules
    counts = re.findall(
        r"(\d{1,7})\}", "".join(re.findall(r"Regex\(.*", bodies)).replace("u{", "}")
    )
    return rules * (edges + 4 * sum(min(int(count), 256) for count in counts)) * _BYTES_PER_EDGE
