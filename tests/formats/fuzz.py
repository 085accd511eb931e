"""Damages files at random, and reports whatever the reader does but read or refuse them.

Usage: python -m tests.formats.fuzz [SECONDS [FIRST_SEED]]
"""

import gzip
import io
import itertools
import random
import sys
import time
import traceback
import warnings
import zipfile

import numpy as np
import orjson

from nearwise_service.formats import FileLimits, FormatError
from tests.formats.samples import read
from tests.formats.test_exports import EXPORTS
from tests.formats.test_sources import FORMATS
from tests.formats.test_sweep import variant

LIMITS = FileLimits(bytes=1 << 22, rows=10_000, columns=1000)
SLOW_SECONDS = 2
PIECES = [
    *'",;\t| \n\r\0.-+:/#%([{}])\'e_TZ²٣\ufeff\u2028',
    *["1e999", "-1e308", "nan", "9" * 30, "9" * 5000, "0", "-0", "1,234", "1.234", "46106.5"],
    *["0001-01-01 00:00+14:00", "9998-12-31 24:00", "2025-10-26 02:30", "2025-03-30 02:30"],
    *["31/02/26", "23:59:60", "+19:59", "CST", "PM", "19700101", "1774425600", "null", "[]"],
    *["time", "Date", "label", "id", "meta", "tag", "value", "Quality", "Total", "hour", "ms"],
    *['"\\ud800"', '{"a":', "true", "sep=;\n", "(UTC+1)", "(h)", "$RT_", "Europe/"],
]  # fmt: skip
OPTIONS = {
    "label": ["label", "time", "speed"],
    "id": ["speed", "label"],
    "time": ["time", "speed", "Date,Time", "time,time", "label"],
    "tag": ["label", "speed", "time", "label,load", "label,label"],
    "value": ["speed", "label"],
    "ignore": [["time"], ["speed,load"]],
    "missing": [["0", "x"], ["1e999"]],
    "timezone": ["Europe/Berlin", "-19:00", "Europe", "../x"],
    "dayfirst": [True, False],
    "yearfirst": [True, False],
    "skip": [False],
    "resample": ["1min", "0", "1d"],
    "feature": [["time"], ["label"]],
    "categorical": [["auto"], ["speed"]],
    "meta": [["load"]],
    "target": ["number"],
    "decimal": ["comma", "point"],
    "separator": ["space", ";", "1", "\0"],
    "encoding": ["utf-16", "utf-7", "cp037", "hex"],
    "header": [0, 1, 2, -1, 10**30],
}


def damaged(content, generator):
    data = bytearray(content)
    for _ in range(generator.choice([1, 1, 2, 4, 10])):
        start = generator.randrange(len(data) + 1)
        end = start + generator.choice([0, 1, 1, 3, 20, 200])
        elsewhere = generator.randrange(len(data) + 1)
        piece = generator.choice(PIECES).encode()
        data[start:end] = generator.choice(
            [b"", piece, piece, data[elsewhere : elsewhere + 40], generator.randbytes(end - start)]
        )
    return bytes(data)


def with_other_cells(content, generator):
    """Replace a word wherever it stands, which keeps the file's form."""
    words = content.replace(b";", b",").replace(b"\n", b",").split(b",")
    return content.replace(generator.choice(words) or b"?", generator.choice(PIECES).encode())


def with_damaged_entry(content, generator):
    """Damage under the checksums, so that the XML parser gets to see it."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        victim = generator.choice(old.namelist())
        for name in old.namelist():
            entry = old.read(name)
            new.writestr(name, damaged(entry, generator) if name == victim else entry)
    return stream.getvalue()


def case(seed):
    """A file, and the arguments to read it with."""
    generator = random.Random(seed)
    pick = generator.choice
    content = pick([variant(seed), pick(list(FORMATS.values())), pick(list(EXPORTS.values()))[0]])
    content = content.encode() if isinstance(content, str) else content
    if content.startswith(b"\x1f\x8b") and generator.random() < 0.9:
        content = gzip.decompress(content)
    is_zip = content.startswith(b"PK")
    content = pick([damaged, with_damaged_entry if is_zip else with_other_cells])(
        content, generator
    )
    names = generator.sample(sorted(OPTIONS), pick([0, 0, 1, 2]))
    return content, {"timed": pick([True, False])} | {name: pick(OPTIONS[name]) for name in names}


def check(seed):
    content, options = case(seed)
    try:
        table = read(content, limits=LIMITS, **options)
    except FormatError as error:
        str(error).encode()
        return
    assert table.values.shape == (len(table), len(set(table.names)))
    assert not np.isinf(table.values).any()
    assert all(len(items) == len(table) for items in (table.labels, table.ids, table.meta) if items)
    assert not options["timed"] or np.isfinite(table.times).all()
    orjson.dumps([table.names, table.labels, table.ids, table.meta, table.warnings])


def main(seconds=60, first_seed=0):
    warnings.simplefilter("error")
    deadline, findings = time.monotonic() + seconds, set()
    for seed in itertools.count(first_seed):
        started, finding = time.process_time(), None
        try:
            check(seed)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            finding = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
        if time.process_time() - started > SLOW_SECONDS:
            finding = f"slow on seed {seed}"
        if finding and finding not in findings:
            findings.add(finding)
            print(f"seed {seed}: {finding}", flush=True)
        if time.monotonic() > deadline:
            break
    print(f"{seed + 1 - first_seed:,} files, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
