"""The libraries that applications use, with their default settings."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import instructor
import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

Short = Annotated[str, Field(max_length=8)]


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: str = Field(pattern=r"^\d{4}$")


class Cash(BaseModel):
    kind: Literal["cash"]


class Item(BaseModel):
    title: Short
    part: "Item | None" = None


class Invoice(BaseModel):
    issued: date
    total: Decimal
    note: Short | None = None
    tags: set[Short] = Field(max_length=1)
    payment: Card | Cash = Field(discriminator="kind")
    item: Item


PROMPT = (
    'Copy this invoice: {"issued": "2024-03-05", "total": 12.5, "note": null, "tags": ["food"], '
    '"payment": {"kind": "cash"}, "item": {"title": "tea", "part": null}}'
)
MESSAGES = [{"role": "user", "content": PROMPT}]
SAMPLING = {"temperature": 0, "max_tokens": 200}


def through_openai_parse(server):
    parse = server.openai.chat.completions.parse
    completion = parse(model=server.model, messages=MESSAGES, response_format=Invoice, **SAMPLING)
    return completion.choices[0].message.parsed


def through_openai_stream(server):
    stream = server.openai.chat.completions.stream
    with stream(
        model=server.model, messages=MESSAGES, response_format=Invoice, **SAMPLING
    ) as events:
        return events.get_final_completion().choices[0].message.parsed


def through_openai_responses(server):
    return server.openai.responses.parse(
        model=server.model, input=PROMPT, text_format=Invoice, temperature=0, max_output_tokens=200
    ).output_parsed


def through_anthropic(server):
    return (
        server.anthropic.messages.create(
            model=server.model,
            messages=MESSAGES,
            max_tokens=200,
            tools=[{"name": "Invoice", "input_schema": Invoice.model_json_schema()}],
            tool_choice={"type": "tool", "name": "Invoice"},
            extra_body={"temperature": 0},
        )
        .content[0]
        .input
    )


def through_instructor(server):
    create = instructor.from_openai(server.openai).chat.completions.create
    return create(
        model=server.model, messages=MESSAGES, response_model=Invoice, max_retries=0, **SAMPLING
    )


def through_pydantic_ai(server):
    provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key=server.api_key or "unused")
    agent = Agent(OpenAIChatModel(server.model, provider=provider), output_type=Invoice, retries=0)
    return agent.run_sync(PROMPT, model_settings=SAMPLING).output


def through_langchain(server, **options):
    key = server.api_key or "unused"
    model = ChatOpenAI(model=server.model, base_url=f"{server.url}/v1", api_key=key, **SAMPLING)
    return model.with_structured_output(Invoice, **options).invoke(PROMPT)


def through_langchain_tools(server):
    return through_langchain(server, method="function_calling")


@pytest.mark.parametrize(
    "client",
    [
        through_openai_parse,
        through_openai_stream,
        through_openai_responses,
        through_anthropic,
        through_instructor,
        through_pydantic_ai,
        through_langchain,
        through_langchain_tools,
    ],
)
def test_a_client_gets_its_invoice(server, client):
    assert Invoice.model_validate(client(server)).issued == date(2024, 3, 5)


@pytest.mark.parametrize("name", ["call_tool", "extract", "stream_regex"])
def test_an_example_runs(server, name):
    assert "Paris" in server.run_example(name)
