"""Both sides use all cores here, as they do by default."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from models import public

import hdfast as hd
from hdfast.cli import main


def alarm_file(folder, rows, form):
    network = hd.read_bif(public("networks/alarm.bif"))
    path = folder / f"{rows}.{'parquet' if form == 'Parquet' else 'csv'}"
    with open(path, "wb") as file:
        for start in range(0, rows, 1_000_000):
            table = network.simulate(1_000_000, rng=0, start=start).to_arrow()
            if form == "digits":
                table = pyarrow.table(
                    [c.chunk(0).indices for c in table.columns], table.column_names
                )
            if form == "Parquet":
                pyarrow.parquet.write_table(table, file)
                continue
            quoting = "needed" if form == "quoted words" else "none"
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style=quoting)
            pyarrow.csv.write_csv(table, file, options)
    return path, [
        "fit",
        str(path),
        "--json",
        "--graph",
        hd.ChordalGraph.triangulate(network.dag, network.states).formula,
    ]


@pytest.fixture(scope="module", params=["words", "quoted words", "digits", "Parquet"])
def million(request, tmp_path_factory):
    path, arguments = alarm_file(tmp_path_factory.mktemp("files"), 1_000_000, request.param)
    yield request.param, path, arguments
    path.unlink()


@pytest.mark.parametrize("who", ["hdfast", "pyarrow's read alone"])
def test_fit(race, capsys, million, who):
    form, path, arguments = million
    read = pyarrow.parquet.read_table if form == "Parquet" else pyarrow.csv.read_csv

    def fit():
        main(arguments)
        return json.loads(capsys.readouterr().out)["rows"]

    run = fit if who == "hdfast" else lambda: len(read(path))
    race(
        f"fit: alarm, 1,000,000 rows, {form}",
        who,
        run,
        lambda rows: np.testing.assert_equal(rows, 10**6),
    )


PEAK = """
import sys
from hdfast.cli import main
assert main(sys.argv[1:]) == 0
print(*[line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line], file=sys.stderr)
"""


def test_memory(report, tmp_path):
    peaks = []
    for rows in 1_000_000, 10_000_000:
        path, arguments = alarm_file(tmp_path, rows, "digits")
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *arguments], capture_output=True, check=True
        )
        peaks.append(int(done.stderr) / 1024)
        path.unlink()
    assert peaks[1] < 1.3 * peaks[0]
    report(f"fit's peak memory: {peaks[0]:.0f} MB for 1M rows, {peaks[1]:.0f} MB for 10M")
