"""Reading a text table."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

READ = """
import resource, sys, time
from hpcgal.io.tables import Column, TableSource, read_table

start = time.perf_counter()
read_table(TableSource(sys.argv[1]), dict.fromkeys(["z", "vz", "vz_error"], Column()) | {"name": Column(kind="label")})
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"{time.perf_counter() - start:.1f} s, {peak / 1e6:,.0f} MB of memory")
"""


def text_table() -> None:
    values = np.random.default_rng(1).normal(0, 10, (10**5, 5)).tolist()
    block = "".join(",".join(f"{value:.4f}" for value in row) + ",thin\n" for row in values)
    for power in (6, 7):
        with tempfile.TemporaryDirectory() as scratch:
            size = (file := Path(scratch, "stars.csv")).write_text(
                "z,vz,vz_error,x,y,name\n" + block * 10 ** (power - 5)
            )
            usage = subprocess.check_output([sys.executable, "-c", READ, file], text=True).strip()
        print(f"4 of 6 columns in 1e{power} rows of CSV, {size / 1e6:.0f} MB: {usage}")


PARTS = (text_table,)
