"""The arguments and conditions of llguidance's parametric rules, which work on 64 bits."""

import ast
import operator
import re
from typing import Any

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def evaluate(source: str, parameter: int) -> int:
    """Evaluate an expression such as `set_bit(2)` or `and(bit_clear(0), lt([4:8], 3))`."""
    as_python = re.sub(r"\[(\d+):(\d+)\]", r"(\1, \2)", source.strip())
    as_python = re.sub(r"\b(and|or|not)\b", r"\1_", as_python)
    return int(_value(ast.parse(as_python, mode="eval").body, parameter))


def _value(node: ast.expr, parameter: int) -> Any:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name("_"):
            return parameter
        case ast.Name("true") | ast.Call(ast.Name("true")):
            return True
        case ast.Call(ast.Name(name), [ast.Name("_"), *others]):
            return _of_bits(name, parameter, 0, 64, *(_value(o, parameter) for o in others))
        case ast.Call(ast.Name(name), [ast.Tuple(bounds), *others]):
            return _of_bits(name, parameter, *(_value(o, parameter) for o in (*bounds, *others)))
        case ast.Call(ast.Name(name), arguments):
            return _of_values(name, parameter, *(_value(one, parameter) for one in arguments))
    raise ValueError(f"{ast.unparse(node)!r} is no argument or condition")


def _of_values(name: str, parameter: int, first: int, second: int = 0) -> int:
    bit = 1 << min(first, 63)
    return {
        "set_bit": parameter | bit,
        "clear_bit": parameter & ~bit,
        "bit_and": parameter & first,
        "bit_or": parameter | first,
        "bit_set": bool(parameter & bit),
        "bit_clear": not parameter & bit,
        "and_": first and second,
        "or_": first or second,
        "not_": not first,
    }[name]


def _of_bits(name: str, parameter: int, low: int, high: int, operand: int = 0) -> int:
    ones = (1 << min(high, 64) - low) - 1
    bits = parameter >> low & ones
    if (comparison := name.removeprefix("bit_count_")) in _COMPARISONS:
        compared = bits if comparison == name else bits.bit_count()
        return bool(getattr(operator, comparison)(compared, operand))
    return {
        "incr": parameter + ((bits < ones) << low),
        "decr": parameter - ((bits > 0) << low),
        "is_ones": bits == ones,
        "is_zeros": bits == 0,
    }[name]
