"""The XML-like styles in which a structural tag can write a JSON value."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from grammar_cache.check.embedded_json import value_ends

_SPACE = " \t\r\n"
_SPACES = re.compile(r"[ \t\r\n]*")


class Style(NamedTuple):
    opening: str
    """This regex captures the element's `name`, and its `kind` if the style has one."""
    end_marker: str
    escapes_names: bool = False
    nests: bool = False


def _deepseek(tag: str) -> Style:
    return Style(rf'<{tag} name="(?P<name>.*?)" string="(?P<kind>true|false)">', f"</{tag}>")


STYLES = {
    "qwen_xml": Style("<parameter=(?P<name>.*?)>", "</parameter>"),
    "minimax_xml": Style('<parameter name="(?P<name>.*?)">', "</parameter>"),
    "glm_xml": Style(r"<arg_key>(?P<name>.*?)</arg_key>\s*<arg_value>", "</arg_value>"),
    "deepseek_xml": _deepseek("｜DSML｜parameter"),
    "deepseek_v4_1_xml": _deepseek("｜DSML｜ parameter"),
    "kimi_k3_xml": Style(
        r'<\|open\|>argument key="(?P<name>[^"]*)" type="(?P<kind>\w+)"<\|sep\|>',
        "<|close|>argument<|sep|>",
        escapes_names=True,
    ),
    "cohere_xml": Style(
        r'<cofl:value(?: name="(?P<name>[^"]*)")? type="(?P<kind>raw|json|dict|list)">',
        "</cofl:value>",
        escapes_names=True,
        nests=True,
    ),
    "minimax_m3_xml": Style(
        r"\]<\]minimax\[>\[<(?P<name>[^/>][^>]*)>", "]<]minimax[>[</{name}>", nests=True
    ),
}
_STRING_KINDS = ("true", "raw")


@dataclass(eq=False)
class Element:
    name: str | None
    readings: list[Any]
    """The element may stand for these values, likeliest first. They may contain other elements."""
    end: int


def outermost(style: Style, text: str, start: int, stops: list[str]) -> Iterator[Element]:
    """Yield the arguments that begin at `start`, or else a bare value up to the first stop."""
    inner = list(_elements(style, text, start))
    if containers := _containers(inner, None if style.nests else "dict"):
        yield Element(None, containers[::-1], inner[-1].end if inner else start)
    if not re.compile(style.opening, re.DOTALL).match(text, _after_space(text, start)):
        end = min({text.find(stop, start) for stop in stops if stop} - {-1}, default=len(text))
        yield Element(None, _readings_of(text[start:end]), end)


def _elements(style: Style, text: str, start: int) -> Iterator[Element]:
    """Yield the elements that follow one another from `start`."""
    opening = re.compile(rf"[ \t\r\n]*{style.opening}", re.DOTALL)
    while (found := opening.match(text, start)) and (element := _element(style, text, found)):
        yield element
        start = element.end


def _after_space(text: str, at: int) -> int:
    found = _SPACES.match(text, at)
    return found.end() if found else at


def _readings_of(raw: str, kind: str | None = None) -> list[Any]:
    """List the possible values: `2` may be a number or a string, and white space may be layout."""
    readings = []
    if kind not in _STRING_KINDS:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            readings.append(msgspec.json.decode(raw))
    if kind in ("false", "json"):
        return readings
    # A string is written bare, so its quotes would be part of it.
    readings = [value for value in readings if not isinstance(value, str)]
    bare = [raw.removeprefix("\n").removesuffix("\n"), raw.strip(_SPACE), raw]
    return readings + list(dict.fromkeys(bare))


def _element(style: Style, text: str, opening: re.Match[str]) -> Element | None:
    name, kind, start = opening["name"], opening.groupdict().get("kind"), opening.end()
    end_marker = style.end_marker.replace("{name}", name or "")
    if style.escapes_names and name:
        name = re.sub("&(amp|lt|gt|quot);", lambda entity: html.unescape(entity[0]), name)
    if style.nests and kind in (None, "dict", "list"):
        inner = list(_elements(style, text, start))
        end = _after_space(text, inner[-1].end if inner else start)
        if text.startswith(end_marker, end):
            blank = [] if inner or kind else _readings_of(text[start:end])
            return Element(name, blank + _containers(inner, kind), end + len(end_marker))
        if inner or kind:
            return None
    # JSON may have the end marker inside one of its strings.
    ends = [] if kind in _STRING_KINDS else value_ends(text, _after_space(text, start))
    end = _after_space(text, ends[-1]) if ends and text[ends[-1] - 1] in "]}" else start
    if not text.startswith(end_marker, end) and (end := text.find(end_marker, start)) < 0:
        return None
    readings = _readings_of(text[start:end], kind)
    return Element(name, readings, end + len(end_marker)) if readings else None


def _containers(inner: list[Element], kind: str | None) -> list[Any]:
    names = [element.name for element in inner]
    containers: list[Any] = []
    if kind != "dict" and set(names) <= {None, "item"}:
        containers.append(inner)
    if kind != "list" and None not in names:
        containers.append(dict(zip(names, inner, strict=True)))
    return containers
