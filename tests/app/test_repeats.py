from app.engine.core.drafts.move_counts import MoveCounts
from app.engine.core.drafts.repeats import RepeatDrafter


def test_text_goes_on_as_its_longest_match_did():
    drafter = RepeatDrafter(MoveCounts(), [1, 2, 3, 4, 5, 6, 9, 3, 8, 1, 2])
    drafter.observe([3])
    assert drafter.propose(limit=3, step_share=100) == [4, 5, 6]


def test_new_text_gets_no_draft():
    assert RepeatDrafter(MoveCounts(), [1, 2, 3]).propose(limit=3, step_share=100) == []
    assert RepeatDrafter(MoveCounts(), []).propose(limit=3, step_share=100) == []


def test_a_weak_guess_is_drafted_only_where_a_step_is_dear():
    drafter = RepeatDrafter(MoveCounts(), [55_296, 200_000, 7, 55_296])
    assert drafter.propose(limit=1, step_share=20) == [200_000]
    assert drafter.propose(limit=1, step_share=2) == []


def test_guesses_that_keep_failing_stop():
    counts = MoveCounts()
    RepeatDrafter(counts, []).observe([token for other in range(1, 20) for token in (0, other)])
    assert RepeatDrafter(counts, [1, 2, 1]).propose(limit=1, step_share=20) == []
