"""What llguidance and xgrammar add to Lark, rewritten so that the `lark` package can load it.

Each addition becomes a string literal that no real grammar has, and its meaning is stored aside.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

_LITERAL = r'"(?:\\.|[^"\\\n])*"i?|/(?!/)(?:\\.|[^/\\])+/[imslux]*'
_WORD = r'"[^"\\\n]*"'
_NAME = r"[a-zA-Z_](?:\w|-(?!>))*"
_PIECE = re.compile(
    rf"""
    (?P<words>\|(?:\s*{_WORD}\s*\|){{16,}})
  | (?P<kept>{_LITERAL}|(?://|\#)[^\n]*|~\s*\d+)
  | (?P<head>(?P<rule>{_NAME})[ \t]*(?:\[(?P<attributes>(?:{_LITERAL}|[^]"/\n])*)\])?
      (?P<priority>\.-?\d+)?(?:::_)?[ \t]*:(?!:))
  | (?P<call>(?P<callee>{_NAME})::(?P<argument>\w+(?:\([^()]*\))?))
  | (?P<document>%(?P<directive>json|regex|llguidance|grammar_options)\s*)
  | (?P<nested>%lark\s*\{{)
  | (?P<condition>%if\b(?P<test>[^|\n#/]*))
  | (?P<name>{_NAME})
  | (?P<counts>\{{\s*(?=[\d,])(?P<low>\d*)\s*(?P<comma>,?)\s*(?P<high>\d*)\s*\}})
  | (?P<token><[^<>\s]+>|<\[[^]]*\]>)
  | (?P<operator>[&~])
  | (?P<other>.)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(rf"(\w+)\s*(?:=\s*({_LITERAL}|[\w.-]+))?")

UNBOUNDED = -1


@dataclass(frozen=True)
class Extension:
    kind: Literal[
        "json", "regex", "lark", "token", "words", "&", "~", "attributes", "argument", "if"
    ]
    value: Any = None


class PlainLark:
    def __init__(self, source: str, start: int = 0) -> None:
        """Read up to the end of the source, or to the brace that ends a nested grammar."""
        self.extensions: dict[str, Extension] = {}
        """Each extension is keyed by the literal that stands for it."""
        self.is_for_engines = False
        """This is set if only the engines can read the syntax. To them no repeat is lazy."""
        self.end = start
        self._source = source
        pieces, depth = [], 0
        while piece := _PIECE.match(source, self.end):
            self.end = piece.end()
            if (depth := depth + (piece[0] == "{") - (piece[0] == "}")) < 0:
                break
            pieces.append(self._rewritten(piece))
        self.text = "".join(pieces)

    def _rewritten(self, piece: re.Match[str]) -> str:
        match piece.lastgroup:
            case "words":  # Lark's loader would take seconds over a long list.
                return f"|{self._mark('words', re.findall(_WORD, piece[0]))}|"
            case "head":
                return f"{_name(piece['rule'])}{piece['priority'] or ''}:{self._attributes(piece)}"
            case "call":
                return f"({_name(piece['callee'])} {self._mark('argument', piece['argument'])})"
            case "document":
                value, self.end = json.JSONDecoder().raw_decode(self._source, self.end)
                if piece["directive"] in ("json", "regex"):
                    return self._mark(piece["directive"], value)
                self.is_for_engines = True
                return ""
            case "nested":
                nested = PlainLark(self._source, self.end)
                self.end = nested.end
                return self._mark("lark", nested)
            case "condition":
                return self._mark("if", piece["test"])
            case "name":
                return _name(piece[0])
            case "counts":
                high = piece["high"] if piece["comma"] else piece["low"]
                return f"~{piece['low'] or 0}..{high or UNBOUNDED}"
            case "token":
                return self._mark("token", piece[0])
            case "operator":
                return self._mark(piece[0], None)
            case "kept" if re.match(r"/(?!/).*\\[pP]", piece[0]):
                self.is_for_engines = True
        return piece[0]

    def _attributes(self, head: re.Match[str]) -> str:
        """Encode the attributes as a first alternative: their mark, then the ending terminal."""
        attributes = dict(_ATTRIBUTE.findall(head["attributes"] or ""))
        ending = attributes.get("suffix") or attributes.get("stop") or '""'
        if "lazy" not in attributes and ending == '""':
            return ""
        spelled = ending if ending[0] in '"/' else _name(ending)
        return f" {self._mark('attributes', attributes.keys())} {spelled} |"

    def _mark(self, kind: Any, value: Any) -> str:
        self.is_for_engines |= kind not in ("json", "token", "words")
        literal = f'"\0{len(self.extensions)}"'
        self.extensions[literal] = Extension(kind, value)
        return f" {literal} "


def _name(written: str) -> str:
    """Replace hyphens, which Lark's names cannot have."""
    return written.replace("-", "_0_")
