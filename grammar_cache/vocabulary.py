"""A model's tokens, in a form that can be sent to a process with no access to the model."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec


class Vocabulary(msgspec.Struct, frozen=True):
    tokens: tuple[bytes, ...]
    """Each id of the model's logits has its bytes here. An unused id has none."""
    special_tokens: tuple[int, ...]
    stop_tokens: tuple[int, ...]
    digest: str
    tokenizer_json: str = ""
    """The `tokenizers` library loads this definition. It is empty if the model has none."""

    def __repr__(self) -> str:
        return f"Vocabulary({len(self.tokens)} tokens, digest {self.digest[:12]})"

    @classmethod
    def from_tokens(
        cls,
        tokens: Iterable[bytes],
        special_tokens: Iterable[int],
        stop_tokens: Iterable[int],
        tokenizer_json: str = "",
    ) -> "Vocabulary":
        pieces = tuple(tokens)
        special, stop = (
            tuple(sorted({token for token in given if 0 <= token < len(pieces)}))
            for given in (special_tokens, stop_tokens)
        )
        if not stop:
            raise ValueError("the model has no stop token, so no constrained answer could end")
        digest = hashlib.sha256(msgspec.msgpack.encode((pieces, special, stop))).hexdigest()
        return cls(pieces, special, stop, digest, tokenizer_json)

    @classmethod
    def from_tokenizer(
        cls, hf_tokenizer: Any, size: int, stop_tokens: Iterable[int]
    ) -> "Vocabulary":
        import xgrammar

        stop = list(stop_tokens)
        info = xgrammar.TokenizerInfo.from_huggingface(
            hf_tokenizer, vocab_size=size, stop_token_ids=stop or None
        )
        tokens = [bytes(token) for token in info.decoded_vocab][:size]
        tokens += [b""] * (size - len(tokens))
        added = getattr(hf_tokenizer, "added_tokens_decoder", {})
        special = {index for index, token in added.items() if token.special}
        backend = getattr(hf_tokenizer, "backend_tokenizer", None)
        return cls.from_tokens(
            tokens,
            special | set(hf_tokenizer.all_special_ids),
            stop or info.stop_token_ids,
            _for_continuing_text(backend.to_str()) if backend else "",
        )

    @classmethod
    def from_pretrained(cls, model: str) -> "Vocabulary":
        from transformers import AutoConfig, AutoTokenizer, GenerationConfig

        tokenizer = AutoTokenizer.from_pretrained(model)
        config = AutoConfig.from_pretrained(model).get_text_config()
        ends = [tokenizer.eos_token_id]
        with suppress(OSError):  # Not every model has a generation config.
            more = GenerationConfig.from_pretrained(model).eos_token_id
            ends += more if isinstance(more, list) else [more]
        stop = [token for token in ends if token is not None]
        return cls.from_tokenizer(tokenizer, config.vocab_size, stop)


def _for_continuing_text(tokenizer_json: str) -> str:
    """Remove what the tokenizer does only at the start or the end of a whole text."""

    def plain(step: Any) -> Any:
        if step is None or step["type"] == "Prepend":
            return None
        for field in ("normalizers", "pretokenizers"):
            if field in step:
                step[field] = [kept for part in step[field] if (kept := plain(part))]
        if "add_prefix_space" in step:
            step["add_prefix_space"] = False
        if step["type"] == "Metaspace":
            step["prepend_scheme"] = "never"
        return step

    definition = json.loads(tokenizer_json)
    for stage in ("normalizer", "pre_tokenizer"):
        definition[stage] = plain(definition.get(stage))
    definition.update(post_processor=None, padding=None, truncation=None)
    return json.dumps(definition, ensure_ascii=False)
