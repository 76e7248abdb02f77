"""An agent that calls its tool, and ends with a typed answer: `pip install openai-agents`.

It needs a model that can use tools: `railbed serve ibm-granite/granite-4.0-350m`.
"""

import os

from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner, function_tool
from agents import set_tracing_disabled as stop_tracing
from openai import AsyncOpenAI, OpenAI
from pydantic import BaseModel

URL = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")
KEY = os.environ.get("OPENAI_API_KEY", "unused")


class Report(BaseModel):
    city: str
    celsius: int


@function_tool
def get_weather(city: str) -> str:
    """The current weather in a city."""
    print(f"get_weather({city!r})")
    return f"It is 17 degrees Celsius in {city}."


stop_tracing(True)  # traces would go to OpenAI
name = OpenAI(base_url=URL, api_key=KEY).models.list().data[0].id
agent = Agent(
    name="Weather",
    instructions="Use the tool to find the weather.",
    model=OpenAIResponsesModel(name, AsyncOpenAI(base_url=URL, api_key=KEY)),
    model_settings=ModelSettings(temperature=0),
    tools=[get_weather],
    output_type=Report,
)
print(repr(Runner.run_sync(agent, "How warm is it in Lisbon?").final_output))
