"""Use an installed nearwise: a model and a monitor over HTTP, a kill, and the command line.

With `--extras`, use each optional dependency too.
"""

import csv
import importlib
import os
import random
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path
from threading import Thread

from servers import serving

import nearwise
from nearwise_service.warmup import warm_up

assert Path(nearwise.__file__).is_relative_to(sys.prefix), "this is not the installed copy"
assert nearwise.__version__ == version("nearwise")

rng = random.Random(0)
columns = ["heat", "noise", "label"]
rows = [[rng.gauss(4 * hot, 1), rng.gauss(0, 50), hot] for hot in [0, 1] * 200]
query = {"point": {"heat": 4, "noise": 0}, "k": 3}


def command(*words, **variables):
    program = Path(sys.executable).with_name("nearwise")
    return subprocess.check_output([program, *words], env=os.environ | variables, text=True)


def learn(server, file):
    model = Path(file).suffix[1:]
    command("send", file, "--model", model, "--url", server.url)
    answer = server.call("POST", f"models/{model}/neighbors", query)
    assert [found["label"] for found in answer["neighbors"]] == ["1"] * 3, answer
    return answer


def monitor(server):
    def send(seconds, mean):
        values = [[rng.gauss(mean, 1), rng.gauss(0, 1)] for _ in seconds]
        table = {"columns": ["a", "b"], "rows": values, "times": list(seconds)}
        return server.call("POST", "monitors/oven/readings", table)

    send(range(500), 0)
    server.call("PUT", "monitors/oven/baseline", {"ranges": [{"start": 0, "end": 499}]})
    assert send(range(500, 510), 20)["verdicts"][-1]["state"] == "alarm"


def tell_a_webhook():
    heard = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as hook:
        Thread(target=hook.handle_request, daemon=True).start()
        command("test-notify", NEARWISE_NOTIFY=f"json://127.0.0.1:{hook.server_port}")
    assert b"nearwise" in heard[0], heard


def use_extras(server):
    import openpyxl
    import pyarrow.csv
    import pyarrow.parquet

    from nearwise.batch import ITML

    pyarrow.parquet.write_table(pyarrow.csv.read_csv("oven.csv"), "oven.parquet")
    learn(server, "oven.parquet")
    book = openpyxl.Workbook()
    for row in [columns, *rows]:
        book.active.append(row)
    book.save("oven.xlsx")
    learn(server, "oven.xlsx")
    points, labels = [row[:2] for row in rows], [row[2] for row in rows]
    assert ITML().fit_transform(points, labels).shape == (len(rows), 2)
    tell_a_webhook()
    for module in ("bridges.mqtt.bridge", "bridges.opcua.bridge", "store.postgres"):
        importlib.import_module(f"nearwise_service.{module}")


warm_up()  # On a busy machine, compiling takes longer than the wait for a server.
assert "--broker" in command("bridge", "mqtt", "--help")
with Path("oven.csv").open("w", newline="") as stream:
    csv.writer(stream).writerows([columns, *rows])
with serving() as server:
    answer = learn(server, "oven.csv")
    monitor(server)
    for page in ("/", "/docs", "/openapi.json", "/metrics", "/static/plotly.min.js"):
        server.http.get(page).raise_for_status()
    server.http.get("/static/swagger-ui-bundle.js").raise_for_status()
    if "--extras" in sys.argv:
        use_extras(server)
    server.kill()
    server.start()
    assert server.call("POST", "models/csv/neighbors", query) == answer
print(f"The main job works in {Path(sys.prefix).name}.")
