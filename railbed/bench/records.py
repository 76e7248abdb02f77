"""Invented texts and their schemas, for the extraction and classification workloads."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

Schema = dict[str, Any]
STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}

FIRST_NAMES = ("Maria", "John", "Aiko", "Omar", "Lena", "Peter", "Sofia", "David", "Nora", "Ivan")
LAST_NAMES = ("Lopez", "Smith", "Tanaka", "Haddad", "Fischer", "Brown", "Rossi", "Cohen", "Berg")
CITIES = ("Paris", "San Diego", "Leeds", "Osaka", "New York", "Lima", "Cape Town", "Oslo", "Rome")
JOBS = ("nurse", "teacher", "bus driver", "chemist", "lawyer", "software engineer", "baker")
PRODUCTS = ("desk lamp", "kettle", "rain jacket", "notebook", "garden hose", "backpack", "toaster")
COLOURS = ("red", "green", "blue", "black", "white")
MONTHS = ("January", "March", "May", "July", "September", "November")


@dataclass(frozen=True)
class Record:
    text: str
    schema: Schema


def closed(**properties: Schema) -> Schema:
    """Return an object schema with every property required and no others allowed."""
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _name(random: Random) -> str:
    return f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"


def person(random: Random) -> Record:
    name, age = _name(random), random.randint(19, 79)
    city, job = random.choice(CITIES), random.choice(JOBS)
    return Record(
        f"{name}, {age}, lives in {city} and works as a {job}.",
        closed(name=STRING, age=INTEGER, city=STRING, occupation=STRING),
    )


def order(random: Random) -> Record:
    name, quantity = _name(random), random.randint(2, 30)
    product, colour = random.choice(PRODUCTS), random.choice(COLOURS)
    return Record(
        f"{name} ordered the {product} in {colour}, quantity {quantity}.",
        closed(
            customer_name=STRING, product=STRING, colour={"enum": list(COLOURS)}, quantity=INTEGER
        ),
    )


def flight(random: Random) -> Record:
    origin, destination = random.sample(CITIES, 2)
    month, seats = random.choice(MONTHS), random.randint(2, 9)
    return Record(
        f"Book {seats} seats from {origin} to {destination} in {month}.",
        closed(origin=STRING, destination=STRING, month={"enum": list(MONTHS)}, seats=INTEGER),
    )


def review(random: Random) -> Record:
    remark = random.choice(["works perfectly", "broke on day one", "arrived"])
    schema = closed(sentiment={"enum": ["positive", "negative", "neutral"]})
    return Record(f"The {random.choice(PRODUCTS)} {remark}.", schema)


def ticket(random: Random) -> Record:
    queues = {"billing": "was charged twice for", "shipping": "never got", "repairs": "must fix"}
    queue, is_urgent = random.choice(list(queues)), random.random() < 0.5
    text = f"I {queues[queue]} my {random.choice(PRODUCTS)}." + " It is urgent!" * is_urgent
    schema = closed(category={"enum": list(queues)}, is_urgent={"type": "boolean"})
    return Record(text, schema)


EXTRACTION: tuple[Callable[[Random], Record], ...] = (person, order, flight)
CLASSIFICATION: tuple[Callable[[Random], Record], ...] = (review, ticket)
