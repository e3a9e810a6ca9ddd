"""Checks that the command gives with `--device cuda` what it gives on the CPU.

    python xtask/cuda_agrees.py target/release/sinew REAL [--brief]

REAL is a folder with `ewt/` and `photos/`. The tagger and the CNN are trained on both devices, and ResNet-18 is run
on both. `--brief` trains on a few examples, which is as much as the simulator does in good time.
"""

import argparse
import gzip
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from real_data import EXAMPLES, FASHION, expect

DEVICES = ["cpu", "cuda"]


def run(*arguments):
    output = subprocess.run([ARGS.sinew, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    return output.splitlines()


def first_images(part, count, folder):
    """Writes the start of a pair of IDX files, and returns the one with the images."""
    for kind, header, size in [("labels-idx1", 8, 1), ("images-idx3", 16, 28 * 28)]:
        name = f"{part}-{kind}-ubyte"
        whole = gzip.decompress((ARGS.fashion / f"{name}.gz").read_bytes())
        kept = min(count, (len(whole) - header) // size)
        (folder / name).write_bytes(whole[:4] + struct.pack(">I", kept) + whole[8 : header + kept * size])
    return folder / name


def first_sentences(part, count, folder):
    sentences = gzip.decompress((ARGS.real / f"ewt/{part}.conllu.gz").read_bytes()).split(b"\n\n")
    (folder / f"{part}.conllu").write_bytes(b"\n\n".join(sentences[:count]) + b"\n\n")
    return folder / f"{part}.conllu"


def training(name, train, dev, folder):
    settings = [f"data.train={train}", f"data.dev={dev}", *(["training.epochs=2"] if ARGS.brief else [])]
    sets = [word for setting in settings for word in ("--set", setting)]

    def accuracy(trained_on, run_on):
        model = folder / f"{name}-{trained_on}"
        return json.loads(run("eval", model, dev, "--json", "--device", run_on)[0])["accuracy"]

    for device in DEVICES:
        run("train", EXAMPLES / f"{name}.cfg", "--output", folder / f"{name}-{device}", "--device", device, *sets)
    cpu, cuda, moved = accuracy("cpu", "cpu"), accuracy("cuda", "cuda"), accuracy("cuda", "cpu")
    margin = 0.02 if ARGS.brief else 0.005
    yield expect(abs(cuda - cpu) <= margin, f"{name}: {cuda:.2%} on cuda, {cpu:.2%} on the CPU")
    yield expect(abs(moved - cuda) <= 0.001, f"{name}: {moved:.2%} when the CPU runs the model that cuda saved")


def checks(folder):
    train, dev = (256, 128) if ARGS.brief else (10**6, 10**6)
    yield from training("tagger", first_sentences("train", train, folder), first_sentences("dev", dev, folder), folder)
    yield from training("fashion-cnn", first_images("train", train, folder), first_images("t10k", dev, folder), folder)
    photo = min((ARGS.real / "photos").glob("*.png"))
    cpu, cuda = (json.loads(run("predict", ARGS.resnet, photo, "--json", "--device", d)[0])["logits"] for d in DEVICES)
    gap = max(abs(a - b) for a, b in zip(cpu, cuda, strict=True))
    yield expect(gap <= 1e-3, f"ResNet-18: the logits differ by {gap:.1e}, at most 1e-3")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sinew")
    parser.add_argument("real", type=Path)
    parser.add_argument("--brief", action="store_true")
    parser.add_argument("--fashion", type=Path, default=FASHION, help="the folder of Fashion-MNIST")
    parser.add_argument("--resnet", default="hf:timm/resnet18.a1_in1k", help="or a folder with that model")
    ARGS = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(checks(Path(scratch)))))
