"""The plain way to do the scorer's job in Faust: an agent that classes, weighs and publishes one record at a time."""

import json
import os
from collections import Counter
from pathlib import Path

import faust

from tests.support import plain_scoring

NAME, FOLDER = os.environ["PEER_NAME"], Path(os.environ["PEER_FOLDER"])
RUBRICS = plain_scoring.rubrics(FOLDER / "rubrics")
MODELS = {model["case"]: model for model in map(json.loads, map(Path.read_text, FOLDER.glob("models/*.json")))}

app = faust.App(NAME, broker=f"kafka://{os.environ['RATERWATCH_KAFKA']}", web_enabled=False, topic_replication_factor=1)
cases, case_scores, scores = (
    app.topic(f"{NAME}.{name}", value_serializer="json") for name in ("cases", "case_scores", "scores")
)


@app.agent(cases)
async def score_each(records):
    async for record in records:
        model, key = MODELS[record["case"]], record["record"].encode()
        counts = Counter(plain_scoring.categories(RUBRICS[record["case"]], record.pop("actions")))
        score = plain_scoring.score(model, counts)
        weighed = {"neutral", *(term["feature"] for term in model["terms"])}
        result = {"score": score, "counts": counts, "needs_review": not weighed >= counts.keys()}
        await case_scores.send(key=key, value=record | result | {"model": model["version"]})
        event = {"response": record.pop("record"), "item": record.pop("case"), "role": "machine"}
        await scores.send(key=key, value=record | event | {"rater": model["version"], "score": min(max(score, 1), 9)})


if __name__ == "__main__":
    app.main()
