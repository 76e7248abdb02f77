import pytest
from vllm.renderers.params import TokenizeParams
from vllm.tokenizers import get_tokenizer

from app.engine.prompts.tokenizing import text_to_keep

PROSE = "".join(f"Line {number}: naïve cafés sell 🚂 for $1,{number}.\n" for number in range(3000))


@pytest.fixture(scope="module")
def tokenizer():
    return get_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.mark.parametrize("side", [None, "left", "right"])
@pytest.mark.parametrize("kept", [8, 300, -1])
@pytest.mark.parametrize("text", [PROSE, " internationalization" * 9000], ids=["prose", "words"])
def test_a_part_of_the_text_gives_the_tokens_that_the_whole_would(tokenizer, text, kept, side):
    params = TokenizeParams(512, 1, truncate_prompt_tokens=kept, truncation_side=side)

    def tokens(text):
        prompt = {"prompt_token_ids": tokenizer(text, **params.get_encode_kwargs())["input_ids"]}
        return params.apply_post_tokenization(tokenizer, prompt)

    part = text_to_keep(text, params, tokenizer)
    assert len(part) < len(text) / 5 and tokens(part) == tokens(text)


@pytest.mark.parametrize("kept", [None, 100_000])
def test_a_text_that_is_not_truncated_stays_whole(tokenizer, kept):
    params = TokenizeParams(200_000, 1, truncate_prompt_tokens=kept)
    assert text_to_keep(PROSE, params, tokenizer) == PROSE
