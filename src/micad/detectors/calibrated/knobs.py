import json
import os

KNOBS = json.loads(os.environ.get("KNOBS", "{}"))


def K(name, default):
    return KNOBS.get(name, default)
