"""Ordinary documents become typed answers, through the SDK."""

import datetime
import json
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.live import record

INVOICE = "Northwind Trading\nDate: 12/25/2025\nTime: 3:45 PM\nStatus: PAID\nTotal: $1,249.00"


class Invoice(BaseModel):
    date: datetime.date
    time: datetime.time
    status: Literal["open", "paid"]
    total: float


class ExactInvoice(BaseModel):
    total: Decimal


class Order(BaseModel):
    quantity: int = Field(le=100)


def parsed(server, text, model):
    messages = [{"role": "user", "content": f"Extract the fields.\n\n{text}"}]
    asked = {"model": server.model, "messages": messages, "temperature": 0, "max_tokens": 96}
    (choice,) = server.openai.chat.completions.parse(**asked, response_format=model).choices
    return choice.message.parsed, choice.railbed.get("fields")


def test_printed_values_keep_their_meaning(server):
    invoice, fields = parsed(server, INVOICE, Invoice)
    assert (invoice.date, invoice.time.isoformat()[:5]) == (datetime.date(2025, 12, 25), "15:45")
    assert (invoice.status, invoice.total, fields) == ("paid", 1249, None)
    assert parsed(server, INVOICE, ExactInvoice)[0].total == 1249


def test_a_number_is_not_cut_in_silence(server):
    assert parsed(server, "Quantity: 250", Order)[1] == {"/quantity": {"overruled": True}}


@pytest.mark.parametrize("stream", [False, True])
def test_an_argument_is_mended(server, stream):
    parameters = record(day={"type": "string", "format": "date"}, amount={"type": "number"})
    tools = [{"type": "function", "function": {"name": "book", "parameters": parameters}}]
    asked = server.chat_body("Book 1,249.50 on 12/25/2025.", tools=tools, max_tokens=96)
    result = server.openai.chat.completions.create(model=server.model, **asked, stream=stream)
    messages = [c.choices[0].delta for c in result] if stream else [result.choices[0].message]
    pieces = [call.function.arguments for each in messages for call in each.tool_calls or ()]
    assert json.loads("".join(pieces)) == {"day": "2025-12-25", "amount": 1249.5}


@pytest.mark.parametrize(("text", "right"), [("I love it!", "positive"), ("Awful.", "negative")])
def test_the_model_sees_its_choices(server, text, right):
    assert server.answer(text, structured_outputs={"choice": ["positive", "negative"]}) == right


def test_a_year_of_two_digits_keeps_its_century(server):
    schema = record(date={"type": "string", "format": "date"})
    answer = server.answer("TAX INVOICE\n28/05/18 12:31\nTOTAL 7.60", guided_json=schema)
    assert answer == '{"date": "2018-05-28"}'
