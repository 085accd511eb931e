"""Use an installed nearwise: learn rows over HTTP, kill the server, and ask again."""

import random
import sys
from pathlib import Path

from servers import serving

import nearwise

assert Path(nearwise.__file__).is_relative_to(sys.prefix), "this is not the installed copy"

chance = random.Random(0)
rows = [
    {"features": {"heat": chance.gauss(4 * hot, 1), "noise": chance.gauss(0, 50)}, "label": hot}
    for hot in [0, 1] * 200
]
query = {"point": {"heat": 4, "noise": 0}, "k": 3}

with serving() as server:
    server.call("POST", "models/oven/observations", rows)
    answer = server.call("POST", "models/oven/neighbors", query)
    assert [found["label"] for found in answer["neighbors"]] == ["1"] * 3, answer
    for page in ("/", "/docs", "/static/plotly.min.js", "/static/swagger-ui-bundle.js"):
        server.http.get(page).raise_for_status()
    server.kill()
    server.start()
    assert server.call("POST", "models/oven/neighbors", query) == answer
print(f"The main job works in {Path(sys.prefix).name}.")
