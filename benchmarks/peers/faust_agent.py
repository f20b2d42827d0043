"""The plain way to do the job in Faust: an agent that pairs and tallies in Redis, one event at a time."""

import json
import os

import faust
from redis.asyncio import Redis

NAME = os.environ["PEER_NAME"]
app = faust.App(NAME, broker=f"kafka://{os.environ['RATERWATCH_KAFKA']}", web_enabled=False, topic_replication_factor=1)
scores = app.topic(os.environ["PEER_TOPIC"], value_serializer="json")


@app.agent(scores)
async def pair_and_tally(events):
    redis = Redis.from_url(os.environ["RATERWATCH_REDIS"], decode_responses=True)
    async for event in events:
        key, role = f"{NAME}:response:{event['administration']}:{event['response']}:{event['item']}", event["role"]
        new, stored, _ = (
            await redis.pipeline().hsetnx(key, role, json.dumps(event)).hgetall(key).incr(f"{NAME}:events").execute()
        )
        reads = {name: json.loads(text) for name, text in stored.items()}
        if not new or "machine" not in reads:
            continue
        machine = min(max(reads["machine"]["score"], 1), 4)
        pipe = redis.pipeline()
        for seat in {"h1", "h2"} & (reads.keys() if role == "machine" else {role}):
            human = reads[seat]["score"]
            tallies = [f"rater:{reads[seat]['rater']}"]
            if seat == "h1":
                tallies.append(f"item:{event['administration']}:{event['item']}")
                tallies += [f"group:{name}:{group}" for name, group in reads["machine"]["groups"].items()]
            sums = {"n": 1, "x": human, "y": machine, "xx": human**2, "yy": machine**2, "xy": human * machine}
            for tally in tallies:
                for name, value in sums.items():
                    pipe.hincrbyfloat(f"{NAME}:{tally}", name, value)
        await pipe.execute()


if __name__ == "__main__":
    app.main()
