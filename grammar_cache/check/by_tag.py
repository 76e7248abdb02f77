"""Checking the JSON inside a structural tag against its schemas.

The grammar has judged the frame by then. This finds where the JSON lies, by following every way to
read the text. A format that it does not know may stand for any text.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from grammar_cache.check.by_schema import SchemaValidator
from grammar_cache.check.verdicts import Validator, Violation
from grammar_cache.tags import formats
from grammar_cache.tags.formats import Format

_REPEATS = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}


class TagValidator:
    def __init__(self, root: Format, frame: Validator) -> None:
        for _, form in formats.walk(root):
            form.setdefault("type", "token" if "token" in form else "tag")
        self._root = root
        self._frame = frame
        self._has_json = any(formats.is_json(form) for _, form in formats.walk(root))
        # Built when needed: an answer calls few of many tools.
        self._validator = cache(lambda schema: SchemaValidator(json.loads(schema)))

    def violation(self, text: str) -> Violation | None:
        if (violation := self._frame.violation(text)) or not self._has_json:
            return violation
        reading = _Reading(text, lambda schema: self._validator(json.dumps(schema)))
        if len(text) in reading.after(self._root, {0}) or not reading.violations:
            return None
        return reading.violations[max(reading.violations)]


class _Reading:
    def __init__(self, text: str, validator: Callable[[Any], SchemaValidator]) -> None:
        self._text = text
        self._validator = validator
        self.violations: dict[int, Violation] = {}

    def after(self, form: Format, starts: set[int]) -> set[int]:
        """Where the format can end, if it begins at one of `starts` and its JSON is valid."""
        if not starts:
            return starts
        match form["type"]:
            case "const_string":
                return self._after_text(form["value"], starts)
            case "json_schema" if formats.is_json(form):
                return {end for start in starts for end in self._after_json(form, start)}
            case "sequence":
                for element in form["elements"]:
                    starts = self.after(element, starts)
                return starts
            case "or":
                return self._after_any(form["elements"], starts)
            case "tag":
                return self._after_tag(form, starts)
            case "optional" | "star" | "plus" | "repeat":
                return self._after_repeats(form, starts)
            case "tags_with_separator" | "triggered_tags":
                return self._after_tags(form, starts)
            case "any_text":
                return self._after_free_text(form.get("excludes", []), starts)
        return self._after_free_text([], starts)

    def _after_text(self, text: str | Format, starts: set[int]) -> set[int]:
        if not isinstance(text, str):
            return self.after(text, starts)
        return {start + len(text) for start in starts if self._text.startswith(text, start)}

    def _after_any(self, forms: list[Format], starts: set[int]) -> set[int]:
        return {end for form in forms for end in self.after(form, starts)}

    def _after_json(self, form: Format, start: int) -> list[int]:
        try:
            _, end = json.JSONDecoder().raw_decode(self._text, start)
        except (ValueError, RecursionError):
            return []
        if violation := self._validator(form["json_schema"]).violation(self._text[start:end]):
            self.violations[start] = violation
        return [] if violation else [end]

    def _after_free_text(self, stops: list[str], starts: set[int]) -> set[int]:
        """The text may go on up to the last character of a stop."""
        ends: set[int] = set()
        for start in sorted(starts, reverse=True):
            found = ((self._text.find(stop, start), stop) for stop in stops if stop)
            last = min(
                (at + len(stop) - 1 for at, stop in found if at >= 0), default=len(self._text)
            )
            end = start
            while end <= last and end not in ends:
                ends.add(end)
                end += 1
        return ends

    def _after_tag(self, tag: Format, starts: set[int]) -> set[int]:
        inside, closings = self._after_text(tag["begin"], starts), formats.ends(tag)
        if tag["content"]["type"] == "any_text":
            # It stops at its first closing, and so cannot hide a later call.
            inside = self._after_free_text([c for c in closings if isinstance(c, str)], inside)
        else:
            inside = self.after(tag["content"], inside)
        return {end for closing in closings for end in self._after_text(closing, inside)}

    def _after_repeats(self, form: Format, starts: set[int]) -> set[int]:
        low, high = _REPEATS.get(form["type"]) or (form["min"], form["max"])
        for _ in range(min(low, len(self._text) + 1)):
            starts = self.after(form["content"], starts)
        ends, count = set(starts), low
        while starts and count != high:
            starts = self.after(form["content"], starts) - ends
            ends |= starts
            count += 1
        return ends

    def _after_tags(self, form: Format, starts: set[int]) -> set[int]:
        is_triggered = form["type"] == "triggered_tags"
        ends: set[int] = set()
        if not form.get("at_least_one"):
            starts = self._after_free_text(form["triggers"], starts) if is_triggered else starts
            ends |= starts
        seen: set[int] = set()
        while done := self._after_any(form["tags"], starts) - seen:
            seen |= done
            if form.get("stop_after_first"):
                break
            if is_triggered:
                starts = self._after_free_text(form["triggers"], done)
                ends |= starts
            else:
                starts = self._after_text(form["separator"], done)
        return ends | seen
