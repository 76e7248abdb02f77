"""Ask several questions about one text, and get a probability for each option."""

import os

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
)
teams = [{"value": team} for team in ("billing", "delivery", "technical support")]
decision = client.decisions.create(
    model=client.models.list().data[0].id,
    input="I was charged twice for my subscription. Please pay me back.",
    questions=[
        {"type": "choice", "name": "team", "instructions": "Who should answer?", "choices": teams},
        {"type": "predicate", "name": "refund", "instructions": "The customer wants a refund."},
    ],
)
team, refund = decision.answers
print(f"team: {team.choice} ({team.confidence:.2f})")
print(f"refund: {refund.probability:.2f}")
