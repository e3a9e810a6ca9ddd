"""Trains the example configs on real data, and checks the accuracies that the README states.

    python xtask/real_data.py target/release/sinew REAL

REAL is a folder with `ewt/train.conllu.gz` and `ewt/dev.conllu.gz`. It needs Debian's dataset-fashion-mnist.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")
FASHION_TRAIN = FASHION / "train-images-idx3-ubyte.gz"
FASHION_TEST = FASHION / "t10k-images-idx3-ubyte.gz"


def expect(holds, claim):
    print("ok    " if holds else "FAILED", claim, flush=True)
    return holds


def run(*arguments, threads=2):
    """Returns the command's output, and the most memory that it held, in MiB."""
    environment = os.environ | {"SINEW_THREADS": str(threads)}
    with subprocess.Popen([sys.argv[1], *arguments], stdout=subprocess.PIPE, text=True, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sinew {arguments} failed")
    return output, usage.ru_maxrss / 1024


def accuracy(model, data):
    return json.loads(run("eval", model, data, "--json")[0])["accuracy"]


def train(name, model, *settings, threads=2):
    sets = [word for setting in settings for word in ("--set", setting)]
    return run("train", EXAMPLES / f"{name}.cfg", "--output", model, *sets, threads=threads)


def fashion(name, floor, folder):
    report, _ = train(name, folder / name)
    score = accuracy(folder / name, FASHION_TEST)
    yield expect(score >= floor, f"{name}: {score:.2%}, at least {floor:.1%}")
    yield expect(f"{score:.2%}" in report.splitlines()[-1], f"{name}: eval gives what training reported")
    run("quantize", folder / name, "--calibrate", FASHION_TRAIN, "--output", folder / f"{name}-int8")
    int8 = accuracy(folder / f"{name}-int8", FASHION_TEST)
    yield expect(score - int8 <= 0.005, f"{name}: {int8:.2%} in int8, at most 0.5 points less")


def checks(real, folder):
    train("digits", folder / "digits")
    score = accuracy(folder / "digits", EXAMPLES / "data/digits.csv.gz")
    yield expect(score > 0.97, f"digits: {score:.2%} of all rows, over 97%")

    yield from fashion("fashion-mlp", 0.86, folder)
    train("fashion-mlp", folder / "alone", threads=1)
    one, two = ((folder / name / "model.safetensors").read_bytes() for name in ("alone", "fashion-mlp"))
    yield expect(one == two, "fashion-mlp: the same bytes on one thread and on two")
    yield from fashion("fashion-cnn", 0.885, folder)

    dev = real / "ewt/dev.conllu.gz"
    _, memory = train("tagger", folder / "tagger", f"data.train={real / 'ewt/train.conllu.gz'}", f"data.dev={dev}")
    score = accuracy(folder / "tagger", dev)
    yield expect(score >= 0.935, f"tagger: {score:.2%}, at least 93.5%")
    yield expect(memory < 300, f"tagger: {memory:.0f} MiB, under 300")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(checks(Path(sys.argv[2]), Path(scratch)))))
