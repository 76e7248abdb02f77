import random
import threading

import msgspec
import numpy as np
import pytest
import tokenizers
import transformers
import zstandard

from grammar_cache.artifact import Artifact, DamagedArtifact
from grammar_cache.compiler import compile as compiling
from grammar_cache.engines import shrink
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.matcher import empty_row
from grammar_cache.vocabulary import Vocabulary
from tests.grammar_cache.support import Compiled, record

TREE = record(name={"type": "string"}, kids={"type": "array", "items": {"$ref": "#"}})
CALL = {
    "type": "tag",
    "begin": "<f>",
    "content": {"type": "json_schema", "json_schema": TREE},
    "end": "</f>",
}
TOKENS = [
    {"type": "token", "token": "<|im_start|>"},
    {"type": "exclude_token", "exclude_tokens": [99]},
    CALL,
]
CONSTRAINTS = {
    "object": {
        "json": record(when={"format": "date-time", "type": "string"}, n={"type": "number"})
    },
    "recursive": {"json": TREE},
    "any": {"json": {}},
    "regex": {"regex": r"\d+(\s*,\s*\d+)*\s*é"},
    "choice": {"choice": ["yes", "no", "não"]},
    "ebnf": {"grammar": 'root ::= x{2,200} "."\nx ::= [0-9] | "(" x ")"'},
    "lark": {"grammar": 'start: NUMBER ("+" NUMBER)*\nNUMBER: /[0-9]+/'},
    "dispatch": {
        "structural_tag": {
            "format": {
                "type": "triggered_tags",
                "triggers": ["<f"],
                "tags": [CALL],
                "at_least_one": True,
            }
        }
    },
    "token edges": {"structural_tag": {"format": {"type": "sequence", "elements": TOKENS}}},
}


def compiled_by_xgrammar(constraint, engines):
    source = next(
        s for s in compiling.sources(constraint, engines) if not isinstance(s.grammar, str)
    )
    return source, engines.xgrammar.compile(source.grammar)


@pytest.mark.parametrize("form", ["compiled", "source"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_loaded_artifact_masks_as_the_fresh_grammar_does(build, engines, monkeypatch, name, form):
    monkeypatch.setattr(compiling, "MAX_UNSHRUNK_BYTES", 10**9 if form == "compiled" else 0)
    monkeypatch.setitem(compiling.FAST_MASK_MS, "xgrammar", float("inf"))
    loaded = build(**CONSTRAINTS[name])
    assert (loaded.artifact.engine, loaded.artifact.form) == ("xgrammar", form)
    source, compiled = compiled_by_xgrammar(loaded.constraint, engines)
    fresh = engines.grammar(*engines.xgrammar.parsers(compiled), source.named_tokens, True)
    rng, rows = random.Random(name), [empty_row(engines.vocabulary) for _ in "ab"]
    for _ in range(8):
        matchers = [loaded.matcher(), fresh.matcher(engines.vocabulary.stop_tokens)]
        for _ in range(60):
            for matcher, row in zip(matchers, rows, strict=True):
                matcher.fill_mask(row)
            assert np.array_equal(*rows)
            token = engines.walker.choose(rows[0], rng, haste=0.4)
            assert all(matcher.accept(token) for matcher in matchers)
            if matchers[0].is_terminated():
                break


def test_the_shrunk_form_grows_linearly_and_the_whole_one_is_predicted(engines):
    sizes = []
    for count in (10, 40):
        schema = {"type": "object", "properties": {f"field{n}": {"const": n} for n in range(count)}}
        constraint = Compiled.on("xgrammar", schema, engines).constraint
        compiled = compiled_by_xgrammar(constraint, engines)[1]
        whole = compiled.serialize_json()
        assert 0.4 < shrink.predict_unshrunk_bytes(str(compiled.grammar)) / len(whole) < 4
        sizes.append((len(whole), len(shrink.shrink(whole))))
    (whole_small, shrunk_small), (whole_large, shrunk_large) = sizes
    assert whole_large > 10 * whole_small
    assert shrunk_large < 5 * shrunk_small


def test_a_grammar_too_large_to_write_out_travels_as_source(build):
    rules = "\n".join(f'r{n} ::= "{n}," r{n + 1} | "{n};"' for n in range(500))
    compiled = build(grammar=f'root ::= r0 | Regex("x")\n{rules}\nr500 ::= "end"')
    assert (compiled.artifact.engine, compiled.artifact.form) == ("xgrammar", "source")
    assert compiled.accepts("0,1,2;")


@pytest.mark.parametrize(
    "payload", [b"junk", zstandard.compress(b"{}"), zstandard.compress(b"\xff")]
)
@pytest.mark.parametrize("constraint", [{"choice": ["a"]}, {"json": {"maxLength": 900}}])
def test_a_payload_that_is_no_grammar_is_a_damaged_artifact(build, engines, constraint, payload):
    with pytest.raises(DamagedArtifact):
        engines.load(msgspec.structs.replace(build(**constraint).artifact, payload=payload))


def test_a_chain_of_rules_deeper_than_an_ordinary_stack_loads_and_leaves_no_thread(engines):
    chain = "\n".join(f'r{n}: "a" r{n + 1} | "b"' for n in range(4000))
    payload = zstandard.compress(f'start: r0\n{chain}\nr4000: "c"'.encode())
    threads = threading.active_count()
    matcher = engines.load(Artifact("", "llguidance", "source", payload, 0)).matcher(())
    assert all(map(matcher.accept, engines.encode("aab"))) and matcher.can_stop()
    assert threading.active_count() == threads


def test_a_tokenizer_that_puts_a_blank_in_front_is_made_not_to():
    pieces = ["</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    numbers = {piece: number for number, piece in enumerate(pieces)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(numbers, [("▁", "a")], byte_fallback=True))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="always")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    vocabulary = Vocabulary.from_tokenizer(tokenizer, len(pieces) + 4, [0])
    assert vocabulary.tokens[-7:] == (b" ", b"a", b" a", b"", b"", b"", b"")
    assert [pieces[token] for token in Engines(vocabulary).encode("a a\n")] == ["a", "▁a", "<0x0A>"]


def test_a_vocabulary_survives_the_wire(vocabulary):
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(vocabulary), type=Vocabulary) == vocabulary


@pytest.mark.parametrize("schema", [{"enum": ["ab", "é"]}, {"type": "string", "maxLength": 500}])
def test_a_vocabulary_with_no_tokenizer_and_an_odd_width_works(schema):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b"<end>", b"<pad>", b""]
    engines = Engines(Vocabulary.from_tokens(tokens, [257, 258], [257]))
    compiled = Compiled.of({"json": schema}, engines)
    assert engines.encode("abé") == [256, 0xC3, 0xA9]
    assert compiled.accepts('"ab"') and compiled.accepts('"é"')
    assert max(compiled.allowed(compiled.matcher('"'))) == 256
