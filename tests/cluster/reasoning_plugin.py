"""vLLM's DeepSeek R1 parser for GPT-2, which has no tokens for reasoning: it ends at `|`.

vLLM loads this into the replica and the engine core, so it also plants faults there.
"""

import subprocess
import sys
import time

from vllm.reasoning import ReasoningParserManager
from vllm.reasoning.deepseek_r1_reasoning_parser import DeepSeekR1ReasoningParser

from app.engine.core.scheduler import GrammarScheduler
from grammar_cache.service import client

sound_key = client.grammar_key
sound_step = GrammarScheduler._update_after_schedule


class BarParser(DeepSeekR1ReasoningParser):
    start_token = "^"
    end_token = "|"


def key_with_a_bug(constraint, digest):
    if constraint.text == "planted bug":
        raise ValueError(constraint.text)
    return sound_key(constraint, digest)


def slow_step(scheduler, step):
    for request_id in step.num_scheduled_tokens:
        until = time.monotonic() + 12
        while "compiling" in request_id and time.monotonic() < until:
            subprocess.run([sys.executable, "-c", "import json"], check=True)
    sound_step(scheduler, step)


ReasoningParserManager.register_module("bar", module=BarParser)
client.grammar_key = key_with_a_bug
GrammarScheduler._update_after_schedule = slow_step
