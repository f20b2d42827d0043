"""Pairs each response's scores and keeps the sums of each rater, item and group. Records must be keyed by response."""

import os

from quixstreams import Application


def pair(event, state):
    role, item = event["role"], f"{event['administration']}:{event['item']}"
    reads = state.get(item, {})
    if role in reads:
        return []
    reads[role] = event["rater"], event["score"], event.get("groups", {})
    state.set(item, reads)
    if "machine" not in reads:
        return []
    _, machine, groups = reads["machine"]
    y, terms = min(max(machine, 1), 4), []
    for seat in {"h1", "h2"} & (reads.keys() if role == "machine" else {role}):
        rater, x, _ = reads[seat]
        tallies = [f"rater:{rater}"]
        if seat == "h1":
            tallies += [f"item:{item}", *(f"group:{name}:{group}" for name, group in groups.items())]
        terms += [{"tally": tally, "x": x, "y": y} for tally in tallies]
    return terms


def add(term, state):
    x, y, sums = term["x"], term["y"], state.get("sums", [0] * 6)
    state.set("sums", [a + b for a, b in zip(sums, (1, x, y, x * x, y * y, x * y), strict=True)])


if __name__ == "__main__":
    app = Application(
        broker_address=os.environ["RATERWATCH_KAFKA"],
        consumer_group=os.environ["PEER_NAME"],
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        producer_extra_config={"linger.ms": 100},
        loglevel="WARNING",
    )
    events = app.dataframe(app.topic(os.environ["PEER_TOPIC"]))
    events.apply(pair, stateful=True, expand=True).group_by("tally").update(add, stateful=True)
    app.run()
