"""Compare what a release stored with what is read today."""

import json

from nxrev_core.storage import store


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def keeps(now, then):
    """Keys may be added within a format, but none is lost and no value changes."""
    if isinstance(then, dict):
        return all(key in now and keeps(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(keeps, now, then))
    return now == then


def as_json(records):
    return [json.loads(store.encode(each)) for each in records if each]
