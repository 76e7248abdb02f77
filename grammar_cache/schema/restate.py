"""A graph written back as one draft 2020-12 document, keyword for keyword, for the validator."""

from typing import Any

from grammar_cache.schema.graph import Node, map_subschemas


def restate(root: Node) -> dict[str, Any]:
    names: dict[Node, str] = {}
    pending: list[Node] = []

    def written(node: Node, _step: str = "") -> Any:
        if node.keywords == {"enum": []}:
            return False
        schema = map_subschemas(node.keywords, written)
        for keyword in ("type", "required"):
            if keyword in schema:
                schema[keyword] = list(dict.fromkeys(schema[keyword]))
        if "dependentRequired" in schema:
            needs = schema["dependentRequired"].items()
            schema["dependentRequired"] = {name: list(dict.fromkeys(all)) for name, all in needs}
        if schema.get("prefixItems") == []:
            del schema["prefixItems"]
        if schema.get("type") == []:
            return False
        if target := schema.get("$ref"):
            if target not in names:
                names[target] = str(len(names))
                pending.append(target)
            schema["$ref"] = f"#/$defs/{names[target]}"
        return schema

    top = written(root)
    definitions = {names[node]: written(node) for node in pending}
    return {**(top if isinstance(top, dict) else {"not": {}}), "$defs": definitions}
