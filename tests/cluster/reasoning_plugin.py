"""vLLM's DeepSeek R1 parser for GPT-2, which has no tokens for reasoning: it ends at `|`."""

from vllm.reasoning import ReasoningParserManager
from vllm.reasoning.deepseek_r1_reasoning_parser import DeepSeekR1ReasoningParser


class BarParser(DeepSeekR1ReasoningParser):
    start_token = "^"
    end_token = "|"


ReasoningParserManager.register_module("bar", module=BarParser)
