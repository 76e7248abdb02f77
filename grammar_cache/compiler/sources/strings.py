"""Whether an engine can enforce one string of a schema. If not, its keywords are checked after."""

from grammar_cache.compiler.regular import expressions as rx
from grammar_cache.compiler.rules import cost
from grammar_cache.compiler.rules.lark import to_lark
from grammar_cache.engines.engines import Engines
from grammar_cache.engines.llguidance_engine import LlguidanceError
from grammar_cache.errors import ConstraintTooComplex

_MAX_XGRAMMAR_MS = 500
_MAX_LLGUIDANCE_STEP_MS = 10
_TRIAL_STEPS = 12
# Each trial takes tens of milliseconds, and up to a second where it fails.
_MAX_TRIALS = 48
_MAX_FAILURES = 4
# Strings that each exclude many patterns can pass alone, and fail side by side in a `oneOf`.
_MAX_OPEN_EXCLUSIONS = 2


def xgrammar_can_enforce(spelled: rx.Regular) -> bool:
    return cost.of_terminal(spelled).compile_ms <= _MAX_XGRAMMAR_MS


class LlguidanceTrials:
    """Each intersection is tried on its own.

    llguidance must prove at each step that an intersection can still match, which now and then
    passes its limits. A walk through the whole grammar would reach that string only by luck.
    """

    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._tried: dict[frozenset[rx.Regular], bool] = {}

    def can_enforce(self, spelled: rx.Regular) -> bool:
        parts = _parts(spelled)
        if len(parts) == 1 and rx.is_plain(parts[0]):
            return True
        if (key := frozenset(parts)) not in self._tried:
            failures = list(self._tried.values()).count(False)
            is_spent = len(self._tried) == _MAX_TRIALS or failures == _MAX_FAILURES
            if is_spent or sum(isinstance(part, rx.Not) for part in parts) > _MAX_OPEN_EXCLUSIONS:
                return False
            self._tried[key] = self._masks_fast(spelled)
        return self._tried[key]

    def _masks_fast(self, spelled: rx.Regular) -> bool:
        try:
            start, size = self._engines.llguidance.parsers(to_lark({0: [(spelled,)]}, 0))
            grammar = self._engines.grammar(start, size, (), short_forced_text=True)
            timing = self._engines.walker.time(grammar, _TRIAL_STEPS)
        except (LlguidanceError, ConstraintTooComplex):
            return False
        return timing.dead_end is None and timing.sustained_ms <= _MAX_LLGUIDANCE_STEP_MS


def _is_name_list(part: rx.Regular) -> bool:
    return isinstance(part, rx.Not) and rx.lengths(part.body)[1] is not None


def _parts(spelled: rx.Regular) -> list[rx.Regular]:
    """Return the parts of an intersection, without the cheap exclusions of finite lists."""
    parts = spelled.parts if isinstance(spelled, rx.Both) else [spelled]
    return [part for part in parts if not _is_name_list(part)]
