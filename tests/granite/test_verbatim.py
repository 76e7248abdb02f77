"""Verbatim fields on ordinary documents."""

from typing import Literal

from pydantic import BaseModel, Field, create_model

from tests.live import error_of

INVOICE = "Invoice from Northwind Trading{0}Company\nSubtotal: {1}\nVAT: 0.00\nTotal: {1}"


def quoted():
    return Field(json_schema_extra={"x-verbatim": True})


class Invoice(BaseModel):
    company: str = quoted()
    total: str = quoted()


class Trip(BaseModel):
    cities: list[str] | None = quoted()


def user(*texts):
    return [{"role": "user", "content": text} for text in texts]


def parse(server, messages, model, **options):
    (choice,) = server.openai.chat.completions.parse(
        model=server.model,
        messages=messages,
        response_format=model,
        temperature=0,
        max_tokens=60,
        extra_body={"railbed": options},
    ).choices
    spans = {pointer: field["span"] for pointer, field in choice.railbed["fields"].items()}
    return choice.message.parsed, spans


def test_a_name_runs_over_a_no_break_space_and_the_total_is_not_the_subtotal(server):
    text = INVOICE.format("\xa0", "1\xa0274,00")
    invoice, spans = parse(server, user(text), Invoice)
    assert invoice.company.split() == ["Northwind", "Trading", "Company"]
    assert invoice.total.split() == ["1", "274,00"]
    assert spans["/total"] == {"message": 0, "start": text.rindex("1\xa0"), "end": len(text)}


def test_a_plain_space_stands_for_a_line_break_or_a_no_break_space(server):
    # The values are fixed, since this model stops at a line's end.
    class Known(BaseModel):
        company: Literal["Northwind Trading Company"] = quoted()
        total: Literal["1 274,00"] = quoted()

    text = INVOICE.format("\r\n", "1\xa0274,00")
    _, spans = parse(server, user(text), Known)
    assert spans["/company"] == {"message": 0, "start": 13, "end": text.index("\nSubtotal")}
    assert spans["/total"] == {"message": 0, "start": text.rindex("1\xa0"), "end": len(text)}


def test_a_list_is_quoted_through_anthropics_parse(server):
    message = server.anthropic.messages.parse(
        model=server.model,
        messages=user("List the cities: we flew from Zürich to Oslo."),
        output_format=Trip,
        max_tokens=60,
        extra_body={"temperature": 0},
    )
    assert message.parsed_output.cities == ["Zürich", "Oslo"]
    assert message.railbed["fields"]["/cities/1"]["span"] == {"message": 0, "start": 40, "end": 44}


def test_an_instruction_outside_the_sources_is_not_quoted(server):
    messages = user("I live in Oslo.", "Name my city, such as Oslo or Paris.")
    home, spans = parse(server, messages, create_model("Home", city=(str, quoted())), sources=[0])
    assert home.city == "Oslo" and spans == {"/city": {"message": 0, "start": 10, "end": 14}}
    refused = server.chat(guided_json=Trip.model_json_schema(), railbed={"sources": [1]})
    assert "names message 1" in error_of(refused, 400, "invalid_request")["message"]


def test_an_amount_is_not_cut_to_the_currency_that_examples_taught(server):
    messages = []
    for amount in ("4.20", "15.00", "7.35"):
        answer = {"role": "assistant", "content": f'{{"total": "RM{amount}"}}'}
        messages += [*user(f"Prices in (RM)\nTotal {amount}"), answer]
    messages += user("Prices in (RM)\nTotal 8.60")
    receipt, _ = parse(server, messages, create_model("Bill", total=(str, quoted())), sources=[6])
    assert receipt.total == "8.60"


def test_an_amount_keeps_the_symbol_that_shares_a_token_with_its_quotation_mark(server):
    messages = []
    for amount in ("$4.20", "$15.00"):
        answer = {"role": "assistant", "content": f'{{"total": "{amount}"}}'}
        messages += [*user(f"Total: {amount}"), answer]
    messages += user("Total: $8.20")
    receipt, _ = parse(server, messages, create_model("Bill", total=(str, quoted())), sources=[4])
    assert receipt.total == "$8.20"
