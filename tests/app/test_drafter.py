import json

import numpy as np
import pytest

from app.engine.core.costs import StepCosts
from app.engine.core.drafts.drafter import Drafter, paying_length
from app.engine.core.drafts.move_counts import MoveCounts
from app.engine.core.drafts.position import Position
from app.engine.core.forced_text import Speller
from tests.live import record

PERSON = record(name={"type": "string"}, age={"type": "integer"})
MOOD = record(mood={"enum": ["positive", "negative"]})


class Sequence:
    def __init__(self, engines, matcher, counts, prompt):
        self.engines, self.matcher = engines, matcher
        stops = engines.vocabulary.stop_tokens
        self.drafter = Drafter(
            matcher, Speller(engines), counts.of("key"), engines.encode(prompt), stops
        )

    def write(self, *pieces):
        tokens = [token for piece in pieces for token in self.engines.encode(piece)]
        self.drafter.observe(tokens)
        assert all(map(self.matcher.accept, tokens))

    def draft(self, limit=16, step_share=20):
        return self.spelled(self.drafter.propose(limit, step_share))

    def spelled(self, tokens):
        return [self.engines.vocabulary.tokens[token] for token in tokens]

    def mask(self):
        row = np.empty(len(self.engines.vocabulary.tokens) // 32, np.int32)
        self.matcher.fill_mask(row)
        return row.tobytes()


@pytest.fixture
def start(engines, matcher_of):
    counts = MoveCounts()
    return lambda schema, prompt="": Sequence(engines, matcher_of(json=schema), counts, prompt)


def test_forced_text_is_drafted_and_the_matcher_is_left_as_it_was(start):
    sequence = start(PERSON)
    before = sequence.mask()
    assert b"".join(sequence.draft()) == b'{"name": "'
    assert len(sequence.draft(limit=2)) == 2
    assert sequence.mask() == before


def test_drafts_learn_the_models_own_spelling(start):
    assert start(PERSON).draft()[0] == b'{"'
    for _ in range(3):
        start(PERSON).write("{", '"', "name", '":', ' "')
    assert start(PERSON).draft() == [b"{", b'"', b"name", b'":', b' "']
    assert start(MOOD).draft()[0] == b"{"


def test_a_value_is_copied_from_its_own_prompt_and_then_closed(start):
    sequence = start(PERSON, "Maria Smith, 34, lives here.")
    sequence.write('{"name": "', "Maria")
    assert b"".join(sequence.draft()).startswith(b' Smith", "age":')


@pytest.mark.parametrize(
    ("prompt", "written", "drafted"),
    [
        ("12 High Street\nLower Norton", "12 High Street Lower", b" Norton"),
        ("12 High Street\r\n  Lower Norton", "12 High Street,", b" Lower Norton"),
        ("ask for the GRAND Hotel", "Grand", b" Hotel"),
        ("at 12 High Street Lower Norton", "Number 12 High Street Lower", b" Norton"),
    ],
    ids=["joined lines", "added comma", "letter case", "added word"],
)
def test_a_value_is_still_copied_after_it_strays_from_the_prompt(start, prompt, written, drafted):
    sequence = start(PERSON, prompt)
    sequence.write('{"name": "', written)
    assert b"".join(sequence.draft()).startswith(drafted)


def test_a_list_is_drafted_row_by_row_although_its_values_repeat(start):
    rows = [("red pen", 4), ("blue cup", 7), ("red pen", 2), ("red cup", 9), ("red pen", 5)]
    items = [json.dumps({"name": name, "age": age}) for name, age in rows]
    prompt = "Stock\nold hat, count 1\n" + "".join(f"{name}, count {n}\n" for name, n in rows)
    sequence = start({"type": "array", "items": PERSON}, prompt)
    sequence.write(f'[{{"name": "old hat", "age": 1}}, {items[0]}, {items[1]},')
    assert b"".join(sequence.draft(64, 1e9)).startswith(f" {items[2]}, {items[3]}".encode())


def test_a_value_is_drafted_from_behind_its_label(start):
    for age in "345":
        start(record(age={"type": "integer"}), f"Age: {age}").write(f'{{"age": {age}}}')
    sequence = start(record(age={"type": "integer"}), "Room 12\nAGE (years) 8\nFloor 3")
    assert b"".join(sequence.draft()).startswith(b'{"age": 8')


def test_one_requests_values_never_become_anothers_drafts(start):
    for _ in range(20):
        start(PERSON, "Maria Secret").write(
            '{"name": "', "Maria", " Secret", '", "age": ', "77", "}"
        )
        start(MOOD).write('{"mood": "', "positive")
    other = start(PERSON, "Nothing here.")
    assert b"".join(other.draft(step_share=1e9)) == b'{"name": "'
    other.write('{"name": "', "Maria")
    assert b"Secret" not in (draft := b"".join(other.draft(step_share=1e9))) and b"7" not in draft
    assert b"".join(start(MOOD).draft(step_share=1e9)) == b'{"mood": "'


def test_null_is_drafted_where_the_model_leaves_a_field_out(start):
    schema = record(nick={"type": ["string", "null"]}, age={"type": "integer"})
    assert b"null" not in b"".join(start(schema).draft())
    for _ in range(4):
        start(schema).write('{"nick":', " null")
    assert b"".join(start(schema).draft()).startswith(b'{"nick": null, "age":')


def test_a_value_is_copied_from_an_earlier_one_of_the_same_answer(start):
    sequence = start(record(a={"type": "string"}, b={"type": "string"}))
    sequence.write('{"a": "', "Grand Central Station", '", "b": "', "Grand")
    assert b"".join(sequence.draft()).startswith(b" Central Station")


@pytest.mark.parametrize(
    ("chances", "step_share", "length"),
    [
        ([1, 1, 1, 0], 0.2, 3),
        # The guess would take four certain tokens with it, which the next step can draft anyway.
        ([1, 0.6, 1, 1, 1, 1, 0], 1, 1),
        ([1, 0.6, 1, 1, 1, 1, 0], 20, 6),
        ([0], 20, 0),
    ],
)
def test_a_draft_ends_where_it_stops_paying(chances, step_share, length):
    assert paying_length(chances, step_share) == length


def test_a_character_split_across_tokens_does_no_harm(start):
    sequence = start({"enum": ["Zürich", "Zöblitz"]})
    assert b"".join(sequence.draft()).startswith(b'"Z')
    sequence.write('"Z', "ü")
    assert b"".join(sequence.draft()).startswith(b"rich")


def test_guesses_are_dropped_as_the_batch_grows(start):
    sequence = start(PERSON, "Maria Smith, 34")
    sequence.write('{"name": "', "Maria")
    assert sequence.draft(step_share=StepCosts(10).step_share(1))
    assert not sequence.draft(step_share=StepCosts(10).step_share(64))


def test_a_guess_that_keeps_failing_is_given_up(start):
    def at_second_word():
        sequence = start(PERSON, "Maria Smith")
        sequence.write('{"name": "', "Maria")
        return sequence

    for _ in range(10):
        at_second_word().write(" the")
    assert at_second_word().draft() == []


@pytest.mark.parametrize(
    ("text", "key", "word", "expects_key"),
    [
        (b'{"a": "x\\"y', b"a", b'x\\"y', False),
        (b'{"a": [1, 23', b"a", b"23", False),
        (b'{"a": {"b": 1}, "c', b"b", b"c", True),
        (b']]}"', b"", b"", False),
    ],
)
def test_position(text, key, word, expects_key):
    position = Position().after(text[:4]).after(text[4:])
    assert (position.key, position.word, position.expects_key) == (key, word, expects_key)


def test_of_several_keys_the_next_in_the_prompts_schema_is_drafted(engines, matcher_of):
    schema = record(zone={"type": "boolean"}, age={"type": "boolean"}, day={"type": "boolean"})
    matcher = matcher_of(json=schema, disable_additional_properties=False)
    sequence = Sequence(engines, matcher, MoveCounts(), json.dumps(schema))
    sequence.write('{"', "zone", '":', " true", ",", ' "')
    assert sequence.draft()[0] == b"age"
