"""Requests that hold every pair of vLLM's sampling fields, and what their answers must be."""

import json
from itertools import combinations
from random import Random

import jsonschema

from tests.live import events, record

SCHEMA = record(a={"type": "boolean"}, b={"type": "boolean"})
_MOST_TOKENS = len('{"a": false, "b": false}') + 1

SAMPLING = {
    "allowed_token_ids": [list(range(1000))],
    "bad_words": [["zebra", "no way"]],
    "echo": [True],
    "ec_transfer_params": [{"unused": 1}],
    "frequency_penalty": [0.5],
    "ignore_eos": [True],
    "include_stop_str_in_output": [True],
    "kv_transfer_params": [{"unused": 1}],
    "length_penalty": [1.5],
    "logit_bias": [{"100": 2}],
    "logprob_token_ids": [[100, 200, 300]],
    "logprobs": [True],
    "min_p": [0.1],
    "min_tokens": [2],
    "n": [2],
    "presence_penalty": [0.5],
    "priority": [0],
    "prompt_logprobs": [1],
    "repetition_detection": [{"max_pattern_size": 3, "min_count": 9}],
    "repetition_penalty": [1.2],
    "return_token_ids": [True],
    "return_tokens_as_token_ids": [True],
    "routed_experts_prompt_start": [1],
    "seed": [7],
    "skip_special_tokens": [False],
    "spaces_between_special_tokens": [False],
    "stop": [["\n\n"]],
    "stop_token_ids": [[1]],
    "stream": [True],
    "stream_interval": [2],
    "temperature": [0, 0.8],
    "thinking_token_budget": [1],
    "top_k": [40],
    "top_logprobs": [2],
    "top_p": [0.9],
    "truncate_prompt_tokens": [-1],
    "use_beam_search": [True],
    "vllm_xargs": [{"unused": 1}],
    "watermarking": [False],
}
IN_EVERY_REQUEST = {"cache_salt", "max_tokens", "max_completion_tokens", "max_output_tokens"}
# These shape the prompt, the constraint or the response, and never reach the sampler.
NOT_SAMPLING = {
    *("add_generation_prompt", "add_special_tokens", "background", "chat_template"),
    *("chat_template_kwargs", "continue_final_message", "documents", "enable_response_messages"),
    *("include", "include_reasoning", "input", "instructions", "max_tool_calls"),
    *("media_io_kwargs", "messages", "metadata", "mm_payload", "mm_processor_kwargs", "model"),
    *("parallel_tool_calls", "previous_input_messages", "previous_response_id", "prompt"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prompt_embeds"),
    *("reasoning", "reasoning_effort", "request_id", "response_format", "return_mm_kwargs"),
    *("return_prompt_text", "return_token_offsets", "return_weight_versions"),
    *("safety_identifier", "service_tier", "session_id", "store", "stream_options"),
    *("structured_outputs", "suffix", "text", "tool_choice", "tools", "truncation"),
    *("truncation_side", "user"),
}
CONSTRAINT = "structured_outputs"
# A request that holds all of one of these is a 400, which would hide its other fields.
REFUSED = [
    {"thinking_token_budget"},
    {"ignore_eos", CONSTRAINT},
    {"prompt_logprobs", "stream"},
    {"use_beam_search", "logprob_token_ids"},
    {"use_beam_search", "prompt_logprobs"},
    *(
        {"use_beam_search", CONSTRAINT, name}
        for name in ("stop", "stop_token_ids", "min_tokens", "allowed_token_ids", "bad_words")
    ),
]


def fields_of_vllm():
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest
    from vllm.entrypoints.openai.responses.protocol import ResponsesRequest

    models = (ChatCompletionRequest, CompletionRequest, ResponsesRequest)
    return {name for model in models for name in model.model_fields}


def groups(random: Random, size, *, constrained):
    """Sets of at most `size` fields. Each pair that may go together is in one of them."""
    given = {CONSTRAINT} if constrained else set()

    def is_allowed(names):
        return not any(refused <= {*names, *given} for refused in REFUSED)

    unsent = {frozenset(pair) for pair in combinations(SAMPLING, 2) if is_allowed(pair)}
    while unsent:
        group = set(random.choice(sorted(map(sorted, unsent))))
        while len(group) < size:
            names = random.sample(sorted(SAMPLING.keys() - group), len(SAMPLING) - len(group))
            gains = {
                name: sum(frozenset((name, other)) in unsent for other in group)
                for name in names
                if is_allowed({*group, name})
            }
            if not any(gains.values()):
                break
            group.add(max(gains, key=gains.get))
        unsent -= set(map(frozenset, combinations(group, 2)))
        yield group | given


def request_with(names, random: Random, prompt):
    """The path and the body. Its salt keeps the prompt out of the prefix cache."""
    body = {name: random.choice(SAMPLING[name]) for name in sorted(names - {CONSTRAINT})}
    body |= {"max_tokens": 3, "cache_salt": str(random.random())}
    if body.get("temperature") == 0 and "n" in names:
        body["temperature"] = 0.8  # vLLM refuses several greedy choices
    if CONSTRAINT in names:
        body |= {CONSTRAINT: {"json": SCHEMA}, "max_tokens": _MOST_TOKENS}
    wants_logprobs = names & {"logprobs", "top_logprobs", "logprob_token_ids"}
    # Completions stream no beams, and owe the logprobs of an echo, which other fields rule out.
    needs_chat = names >= {"use_beam_search", "stream"} or (wants_logprobs and "echo" in names)
    if random.random() < 0.5 or needs_chat:
        body["logprobs"] = bool(wants_logprobs)
        return "/v1/chat/completions", {"messages": [{"role": "user", "content": prompt}], **body}
    body["logprobs"] = body.pop("top_logprobs", 0) if wants_logprobs else None
    return "/v1/completions", {"prompt": prompt, **body}


def extremes():
    """For each field that holds numbers, values at and past the ends of their range."""
    for name, (usual, *_) in SAMPLING.items():
        match 1.0 if name == "temperature" else usual:
            case bool():
                continue
            case int():
                values = [-2, 2**31, 2**63 - 1, 2**64]
            case float():
                values = [-1e39, 1e-46, 1e39, float("inf"), float("nan")]
            case [int(), *_]:
                values = [[-1], [10**7], list(range(100, 2100))]
            case [str(), *_]:
                values = [[""], ["zebra " * 2000], [f"w{number}" for number in range(300)]]
            case _ if name == "logit_bias":
                values = [{-1: 1}, {10**7: 1}, {9: float("nan")}, dict.fromkeys(range(2000), 1)]
            case _:
                continue
        yield from ({name: value} for value in values)


def assert_survived(server, fields):
    """It may be refused, but clearly."""
    body = {"prompt": "Say", "max_tokens": 2, "min_tokens": 1, "logprobs": 0, **fields}
    body["structured_outputs"] = {"regex": "[a-z ]+"}
    headers = {"Content-Type": "application/json"}
    response = server.http.post("/v1/completions", content=json.dumps(body), headers=headers)
    assert response.status_code in (200, 400), f"{str(fields)[:80]}: {response.text[:300]}"


def assert_answered(server, request):
    path, body = request
    response = server.http.post(path, json=body)
    shown = body | dict.fromkeys(body.keys() & {"allowed_token_ids", "messages", "prompt"}, "...")
    about = f"{path} {shown}: {response.text[-600:]}"
    assert response.status_code == 200, about
    texts, reasons = {}, {}
    for document in events(response) if body.get("stream") else [response.json()]:
        assert "error" not in document, about
        for choice in document["choices"]:
            message = choice.get("message") or choice.get("delta") or {}
            piece = choice.get("text") or message.get("content") or ""
            texts[choice["index"]] = texts.get(choice["index"], "") + piece
            reasons[choice["index"]] = choice["finish_reason"]
    assert len(reasons) == body.get("n", 1) and all(reasons.values()), about
    if CONSTRAINT in body:
        assert set(reasons.values()) == {"stop"}, about
        for text in texts.values():
            jsonschema.validate(json.loads(text.removeprefix(body.get("prompt", ""))), SCHEMA)
