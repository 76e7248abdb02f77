"""What the server says about its own tags is in the key, and no request can say it."""

import msgspec
import pytest

from grammar_cache.compiler.key import grammar_key
from grammar_cache.constraint import Constraint, ServerTag, read_constraint
from grammar_cache.errors import InvalidConstraint
from grammar_cache.notation import Notation

TAG = {"format": {"type": "json_schema", "json_schema": {"type": "object"}}}
PLAIN = read_constraint({"structural_tag": TAG})
FIELDS = {
    "owners": (("/format", "tool"),),
    "arguments": ("/format/json_schema",),
    "notation": Notation(inner=Notation(string=("<", ">"))),
    "escaped": ("/format",),
    "markers": ("<think>",),
}


@pytest.mark.parametrize("name", ServerTag.__struct_fields__)
def test_each_field_changes_the_key_and_crosses_a_process_boundary(name):
    sent = msgspec.structs.replace(PLAIN, server_tag=ServerTag(**{name: FIELDS[name]}))
    received = msgspec.msgpack.decode(msgspec.msgpack.encode(sent), type=Constraint)
    assert received == sent and hash(received) == hash(sent)
    assert grammar_key(received, "") == grammar_key(sent, "") != grammar_key(PLAIN, "")


def test_a_request_cannot_supply_it():
    given = {"markers": ["<think>"]}
    assert read_constraint({"structural_tag": TAG | given | {"server_tag": given}}) == PLAIN
    with pytest.raises(InvalidConstraint, match="unknown field 'server_tag'"):
        read_constraint({"structural_tag": TAG, "server_tag": given})
