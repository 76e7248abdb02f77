"""Where in the document a merged shape got a keyword from."""

from collections.abc import Collection

from grammar_cache.artifact import CheckedAfter
from grammar_cache.compiler.schema.graph import Node
from grammar_cache.compiler.schema.shapes import Term


def origins(term: Term, keywords: Collection[str]) -> set[CheckedAfter]:
    if not keywords or not term:
        return set()
    found = {
        CheckedAfter(node.pointer, keyword)
        for member in term
        if isinstance(member, Node)
        for node in member.applied_in_place()
        for keyword in keywords
        if keyword in node.keywords
    }
    # Otherwise it came out of a negation.
    negations = {member.origin for member in term if not isinstance(member, Node)}
    nodes = [member for member in term if isinstance(member, Node)]
    return found or negations or {CheckedAfter(nodes[0].pointer, min(keywords))}
