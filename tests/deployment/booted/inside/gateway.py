"""Plays a mill's history as a JSON message a second. While /etc/drifted exists, its air flow reads 10% low."""

import csv
import json
import time
from pathlib import Path

with Path("/home/anna/export.csv").open() as export:
    header, *rows = csv.reader(export)
tags = [name.split()[0] for name in header[1:]]
began = int(Path("/home/anna/export.csv").stat().st_mtime)
while True:
    time.sleep(1 - (time.time() + 0.5) % 1)
    values = dict(zip(tags, map(float, rows[int(time.time()) - began][1:]), strict=True))
    values["air_flow"] *= 0.9 if Path("/etc/drifted").exists() else 1
    print(json.dumps(values), flush=True)
