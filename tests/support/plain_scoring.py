"""Rubrics and models applied one action at a time, from the files alone: a reference for the batch path."""

import math
import tomllib
from collections import Counter

LEVELS = ["most_harmful", "harmful", "least_harmful", "neutral", "least_beneficial", "beneficial"]


def worth(category):
    return LEVELS.index(category) - 3 if category in LEVELS else 3


def spelt(action):
    return " ".join(action.lower().split())


def rubrics(folder):
    """For each case, each name of an action to its rule and to what it earns under."""
    files = [tomllib.loads(path.read_text()) for path in sorted(folder.glob("*.toml"))]
    generic, found = [file for file in files if "case" not in file], {}
    for own in (file for file in files if "case" in file):
        synonyms = [pair for file in [*generic, own] for pair in file.get("synonyms", {}).items()]
        usual = {spelt(other): spelt(action) for action, others in synonyms for other in others}
        rules = {}
        for file in [*generic, own]:
            for rule in file.get("rule", []):
                for action in map(spelt, rule.get("actions") or rule["any_of"]):
                    action = usual.get(action, action)
                    rules[action] = rule, (id(rule), action if "actions" in rule else "")
        found[own["case"]] = rules | {other: rules[action] for other, action in usual.items() if action in rules}
    return found


def categories(rules, actions):
    """Each action's category, in order of time."""
    ordered, done, found = Counter(), set(), []
    for order in sorted(actions, key=lambda order: order["minute"]):
        rule, credit = rules.get(spelt(order["action"]), (None, None))
        if rule is None:
            found.append("unknown")
            continue
        times = rule.get("times", 1 if worth(rule["category"]) > 0 else "every")
        ordered[credit] += 1
        faults = []
        if not done.issuperset(rule.get("after", ())):
            faults.append(rule["out_of_order"])
        if order["minute"] > rule.get("deadline", math.inf):
            faults.append(rule["late"])
        if times != "every" and ordered[credit] > times:
            found.append(rule.get("repeated", "neutral"))
        else:
            found.append(min(faults, key=worth) if faults else rule["category"])
        done.add(rule["name"])
    return found


def score(model, counts):
    return model["intercept"] + sum(term["weight"] * counts.get(term["feature"], 0) for term in model["terms"])
