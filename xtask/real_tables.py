"""Trains examples/table.cfg on two tables as they are distributed, and scores it on rows that training never saw.

    python xtask/real_tables.py target/release/sinew REAL

REAL is a folder with `tables/penguins.csv` and `tables/adult.csv.gz`.
"""

import gzip
import sys
import tempfile
from pathlib import Path

from real_data import accuracy, expect, train


def check(name, header, rows, floor, folder, *settings):
    """Every fifth row is kept for the test. Training holds out a part of the others, to choose its epoch."""
    parts = {"train": [row for at, row in enumerate(rows) if at % 5 != 4], "test": rows[4::5]}
    for part, lines in parts.items():
        (folder / f"{name}-{part}.csv").write_text("\n".join(header + lines))
    train("table", folder / name, f"data.train={folder / f'{name}-train.csv'}", *settings)
    score = accuracy(folder / name, folder / f"{name}-test.csv")
    return expect(score >= floor, f"{name}: {score:.2%}, at least {floor:.1%}")


def checks(tables, folder):
    header, *penguins = (tables / "penguins.csv").read_text().splitlines()
    yield check("penguins", [header], penguins, 0.95, folder, "data.label=species")
    adult = gzip.decompress((tables / "adult.csv.gz").read_bytes()).decode().splitlines()
    yield check("adult", [], adult, 0.845, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(checks(Path(sys.argv[2]) / "tables", Path(scratch)))))
