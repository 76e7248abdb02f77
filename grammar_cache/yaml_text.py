"""Reading YAML as JSON data, with the scalars of YAML 1.2.

PyYAML follows YAML 1.1, in which `enum: [yes, NO, 12:30, 010, 2024-01-31]` has no string.
"""

import json
import re
from typing import Any, ClassVar

import yaml

from grammar_cache.errors import InvalidConstraint, Place

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{spelling})\Z"))
            for tag, spelling in _SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, value in node.value:
            # A null keyword counts as absent, so the constraint would be lost without a word.
            if key.value in ("$ref", "pattern") and value.value == "" and not value.style:
                reason = f"`{key.value}` has no value; put quotes around one that starts with `#`"
                raise yaml.MarkedYAMLError(problem=reason, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_all(text: str, name: str) -> list[Any]:
    """Return the documents that are not empty."""
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
        return list(json.loads(json.dumps(documents)))
    except yaml.MarkedYAMLError as error:
        place = Place.in_text(text, error.problem_mark.index if error.problem_mark else None)
        reason = ", ".join(filter(None, (error.context, error.problem)))
        raise InvalidConstraint(f"`{name}` is not YAML: {reason}", place) from None
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidConstraint(f"`{name}` cannot be read as JSON data: {reason}") from None
