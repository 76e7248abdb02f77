"""Finding one's way in a structural tag, as plain JSON."""

from collections.abc import Iterator
from typing import Any

Format = dict[str, Any]


def walk(form: Any, pointer: str = "/format") -> Iterator[tuple[str, Format]]:
    """This format and every one inside it, each with its pointer. Malformed ones are passed over."""
    if not isinstance(form, dict):
        return
    yield pointer, form
    for field in ("begin", "content", "end"):
        yield from walk(form.get(field), f"{pointer}/{field}")
    for field in ("elements", "tags", "rules"):
        children = form.get(field)
        for index, child in enumerate(children if isinstance(children, list) else ()):
            if field == "rules" and isinstance(child, list) and len(child) == 2:
                yield from walk(child[1], f"{pointer}/rules/{index}/1")
            else:
                yield from walk(child, f"{pointer}/{field}/{index}")
