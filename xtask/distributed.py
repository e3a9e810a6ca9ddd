"""Trains under a real mpirun on this host, and compares the result with that of one process.

    cargo build --release --bin sinew --features mpi
    python xtask/distributed.py target/release/sinew REAL

REAL is a folder with `ewt/train.conllu.gz` and `ewt/dev.conllu.gz`. It needs Open MPI.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from real_data import EXAMPLES, accuracy, expect
from safetensors.numpy import load_file

MPIRUN = ["mpirun", "--oversubscribe", "--allow-run-as-root", "--timeout", "900"]

RECIPE = """[optimizer]
@optimizers = "Momentum.v1"
learn_rate = {"@schedules": "cosine_decay.v1", "rate": 0.1, "warmup": 0.1}
momentum = 0.9
weight_decay = 0.01
max_grad_norm = 0.5
groups = {"biases": {"paths": ["b"], "weight_decay": 0}}

"""


def train(ranks, config, model, *settings):
    sets = [word for setting in settings for word in ("--set", setting)]
    command = [*MPIRUN, "-n", str(ranks), sys.argv[1], "train", config, "--output", model, "--overwrite", *sets]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def sgd(learn_rate):
    """Clipping would hide a gradient of the wrong size."""
    return f'[optimizer]\n@optimizers = "SGD.v1"\nlearn_rate = {learn_rate}\ngrad_clip = 0.0\nuse_averages = false\n\n'


def with_optimizer(name, optimizer, folder):
    """An example's config with another `[optimizer]`."""
    text = (EXAMPLES / f"{name}.cfg").read_text()
    path = folder / f"{name}.cfg"
    path.write_text(text[: text.index("[optimizer]")] + optimizer + text[text.index("[loss]") :])
    return path


def twenty_steps(name, optimizer, examples, folder, *settings):
    """`examples` is a file with 305 of them: nineteen batches of 16, and a last one of 1."""
    config = with_optimizer(name, optimizer, folder)
    settings += (f"data.train={examples}", "data.hold_out_every=null", "training.epochs=1", "training.batch_size=16")

    def parameters(ranks, *more):
        train(ranks, config, folder / name, *settings, *more)
        return load_file(folder / name / "model.safetensors")

    def distance(other):
        return max(abs(alone[key] - other[key]).max() for key in alone)

    alone = parameters(1)
    moved = distance(parameters(1, "optimizer.learn_rate=0"))
    yield expect(moved > 1e-2, f"{name}: 20 steps move the parameters by {moved:.1e}")
    for ranks in (2, 3):
        gap = distance(parameters(ranks))
        yield expect(gap <= 1e-4, f"{name}: {ranks} ranks differ from 1 by {gap:.1e}, at most 1e-4")


def first_examples(source, separator, target):
    examples = gzip.decompress(source.read_bytes()).decode().split(separator)
    target.write_text(separator.join(examples[:305]) + separator)
    return target


def checks(real, folder):
    digits = first_examples(EXAMPLES / "data/digits.csv.gz", "\n", folder / "digits.csv")
    no_dropout = ["model.*.first.dropout=0", "model.*.second.dropout=0"]
    yield from twenty_steps("digits", sgd(0.1), digits, folder, *no_dropout)
    saving_memory = ["training.micro_batch_size=3", 'training.recompute=["first"]']
    yield from twenty_steps("digits", RECIPE, digits, folder, *no_dropout, *saving_memory)

    treebank, dev = real / "ewt/train.conllu.gz", real / "ewt/dev.conllu.gz"
    sentences = first_examples(treebank, "\n\n", folder / "sentences.conllu")
    # Where a maxout's pieces nearly tie, the last bit picks one, so even one process differs between instruction sets.
    yield from twenty_steps("tagger", sgd(0.0002), sentences, folder, "hyper.dropout=0", "hyper.pieces=1")

    report = train(2, EXAMPLES / "tagger.cfg", folder / "tagger", f"data.train={treebank}", f"data.dev={dev}")
    score = accuracy(folder / "tagger", dev)
    yield expect(score >= 0.935, f"tagger on 2 ranks: {score:.2%}, at least 93.5%")
    yield expect(f"{score:.2%}" in report.splitlines()[-1], "tagger on 2 ranks: eval gives what training reported")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(checks(Path(sys.argv[2]), Path(scratch)))))
