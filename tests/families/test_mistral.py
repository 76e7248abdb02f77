"""Mistral's own tokenizers, from the files that come with `mistral_common`."""

import shutil
from importlib.resources import files
from types import SimpleNamespace

import pytest
from vllm.sampling_params import SamplingParams
from vllm.tokenizers.mistral import MistralTokenizer
from vllm.v1.engine.detokenizer import IncrementalDetokenizer

from app.engine.client.sampling import for_engine
from app.engine.start.mistral import mistral_vocabulary
from app.engine.start.parsers import renderer
from app.families.recognizing import reasoning_parser_for, tool_parser_for
from app.handoff import Handle

FILES = {
    "tekken_240911.json": "tekken.json",
    "mistral_instruct_tokenizer_240323.model.v3": "tokenizer.model.v3",
}


@pytest.mark.parametrize("file", FILES)
def test_the_grammar_and_the_reader_see_the_same_text(file, tmp_path):
    shutil.copy(files("mistral_common") / "data" / file, tmp_path / FILES[file])
    tokenizer = MistralTokenizer.from_pretrained(tmp_path)
    vocabulary = mistral_vocabulary(tokenizer, len(tokenizer) + 8, [tokenizer.eos_token_id])
    marker = tokenizer.get_vocab()["[TOOL_CALLS]"]
    pieces = [b"[", b"{", b'"', b"a", b" b", *(bytes([byte]) for byte in "🚂".encode())]
    tokens = [marker, *map(vocabulary.tokens.index, pieces)]
    assert vocabulary.tokens[marker] == b"[TOOL_CALLS]" and marker in vocabulary.special_tokens

    params = for_engine(SamplingParams(), Handle("", "", False, False), SamplingParams, tokenizer)
    request = SimpleNamespace(
        sampling_params=params, prompt_token_ids=tokenizer.encode("Hi"), prompt_embeds=None
    )
    detokenizer = IncrementalDetokenizer.from_new_request(tokenizer, request)
    detokenizer.update(tokens, False)
    assert detokenizer.output_text == '[TOOL_CALLS][{"a b🚂'

    render, names = renderer(tokenizer), tokenizer.get_vocab()
    assert tool_parser_for(render, names) == "mistral"
    assert reasoning_parser_for(render, names, "mistral") is None
