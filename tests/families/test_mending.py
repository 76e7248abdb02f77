"""Finding and replacing a value in each family's markup."""

import pytest

from app.engine.client.steering.documents import Documents
from tests.families.model import written
from tests.families.test_matrix import every_family
from tests.families.test_steering import TEXT, calling

ARGUMENTS = {"a": "a", "day": "1225-12-20", "n": 25, "tags": ["t"], "r": "true"}


def scalars_of(stand_in, family, step):
    properties = {"a": TEXT, "day": TEXT, "n": {"type": "number"}, "tags": {}, "r": TEXT}
    exchange = calling(stand_in, family, **properties)
    text, documents = (
        written(family, [("f", ARGUMENTS)]),
        Documents(exchange.demands, exchange.plan.output_markup),
    )
    found, sendable = [], 0
    for end in [*range(1, len(text), step), len(text)]:
        documents.read(text[:end], is_whole=end == len(text))
        for scalar in documents.take_scalars(text[:end], is_whole=end == len(text)):
            assert scalar.slot >= sendable, "a stream would have sent the value already"
            found.append(scalar)
        sendable = max(sendable, documents.open_scalar(text[:end], with_strings=True))
    return text, {scalar.pointer: scalar for scalar in found}


@pytest.mark.parametrize("step", [1, 1000])
@every_family
def test_a_new_spelling_takes_the_place_of_its_value(stand_in, family, step):
    text, scalars = scalars_of(stand_in, family, step)
    assert [*scalars] == ["/a", "/day", "/n", "/tags/0", "/r"]
    for name, value, spelling in (
        ("a", "B", '"B"'),
        ("day", "2025-12-25", '"2025-12-25"'),
        ("n", 1249.5, "1249.5"),
        ("r", "no", '"no"'),
    ):
        scalar = scalars[f"/{name}"]
        quote = '"' * (scalar.is_json and isinstance(value, str))
        mended = text[: scalar.start] + scalar.spelled(spelling) + quote + text[scalar.end :]
        assert mended == written(family, [("f", ARGUMENTS | {name: value})])
