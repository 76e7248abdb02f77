import asyncio
from contextlib import suppress

import pytest
from vllm.outputs import RequestOutput

from app.attempt import attempting, current_recorder
from app.callers.caller import Caller
from app.callers.slots import Slots
from app.demands import Demands
from app.settings import Limits


@pytest.mark.parametrize("ending", [None, asyncio.CancelledError, ValueError])
async def test_a_generation_that_its_reader_leaves_between_chunks_frees_its_slot(ending):
    slots, closed = Slots(1), []

    async def generate():
        try:
            async with slots.hold(Caller()):
                while True:
                    yield RequestOutput("id", None, [], None, [], finished=False)
        finally:
            closed.append(True)

    with suppress(asyncio.CancelledError, ValueError):
        async with attempting(Demands(Limits(), "id", None)):
            outputs = current_recorder.get().record_outputs(generate(), [], are_deltas=True)
            await anext(outputs)
            if ending:
                raise ending
    assert closed
