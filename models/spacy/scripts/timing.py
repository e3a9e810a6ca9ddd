"""Times `sinew predict` beside spaCy, and fails if a figure misses its bound. Needs spaCy and Linux.

    timing.py SINEW FOLDER TREEBANK.conllu.gz [OLDER_SINEW]

FOLDER is `en_core_web_sm`. sinew's times include starting, loading the pipeline and writing JSON; spaCy's include none
of that. OLDER_SINEW is a build that runs only the tagger and recognizer, to compare with `--enable tagger,ner`.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import spacy
from common import read_documents, write_texts
from thinc.api import use_ops

ROUNDS = 5
LENGTHS = [125_000, 250_000, 500_000, 1_000_000]


@dataclass
class Run:
    first_answer: float
    seconds: float
    mebibytes: float


def run_sinew(*command):
    start, first, peak = time.perf_counter(), None, 0
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.stdout.read1(1 << 16):
            first = first or time.perf_counter() - start
            # `ru_maxrss` would count this script's memory too.
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak] + [int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM")])
    if process.returncode:
        sys.exit(f"{command} failed")
    return Run(first, time.perf_counter() - start, peak)


def best(runs):
    """The least times, and the most memory."""
    return Run(
        min(run.first_answer for run in runs), min(run.seconds for run in runs), max(run.mebibytes for run in runs)
    )


def load_spacy(folder, use_blis):
    with use_ops("numpy", use_blis=use_blis):
        return spacy.load(folder)


def run_spacy(nlp, texts):
    start = time.perf_counter()
    for _ in nlp.pipe(texts):
        pass
    seconds = time.perf_counter() - start
    time.sleep(0.3)  # OpenBLAS's threads spin for a while after their last product.
    return seconds


def expect(holds, claim):
    print("ok    " if holds else "FAILED", claim, flush=True)
    return holds


def whole_pipeline(sinew, folder, texts, path):
    """spaCy gets whichever of its two matrix libraries is faster here."""
    nlps = [load_spacy(folder, use_blis) for use_blis in (False, True)]
    nlp = min(nlps, key=lambda nlp: run_spacy(nlp, texts))
    tokens = sum(len(nlp.make_doc(text)) for text in texts)
    # The two take turns, so that a busy spell on the machine falls on both.
    runs, spacys = zip(*[(run_sinew(sinew, "predict", folder, path), run_spacy(nlp, texts)) for _ in range(ROUNDS)])
    ours, theirs = best(runs), min(spacys)
    library = "OpenBLAS" if nlp is nlps[0] else "BLIS"
    print(f"       {len(texts)} documents, {tokens:,} tokens; spaCy with {library}: {tokens / theirs:,.0f} tokens/s")
    times = theirs / ours.seconds
    return [
        expect(times >= 6, f"sinew: {tokens / ours.seconds:,.0f} tokens/s, {times:.1f} times as fast"),
        expect(ours.mebibytes < 80, f"{ours.mebibytes:.0f} MiB"),
        expect(ours.first_answer <= 0.15, f"the first answer after {ours.first_answer:.3f} s"),
    ]


def long_texts(sinew, folder, texts, scratch):
    joined = "\n\n".join(texts)
    rates = []
    for length in LENGTHS:
        path = write_texts([(joined * (1 + length // len(joined)))[:length]], scratch / "long.jsonl")
        run = best([run_sinew(sinew, "predict", folder, path) for _ in range(3)])
        print(f"       one text of {length:,} characters: {run.seconds:.2f} s, {run.mebibytes:.0f} MiB")
        rates.append(run.seconds / length)
    growth = rates[-1] / min(rates)
    return [expect(growth <= 1.25, f"a character of the longest takes {growth:.2f} times as long as at best")]


def fewer_components(sinew, older, folder, texts, scratch):
    """The texts come four times, so that starting counts for less."""
    path = write_texts(texts * 4, scratch / "repeated.jsonl")
    commands = [[sinew, "predict", folder, path, "--enable", "tagger,ner"]]
    commands += [[binary, "predict", folder, path] for binary in older]
    rounds = [[run_sinew(*command) for command in commands] for _ in range(ROUNDS)]
    ours, *others = (best(runs) for runs in zip(*rounds))
    print(f"       the tagger and recognizer alone, on the documents four times: {ours.seconds:.3f} s")
    return [expect(ours.seconds <= 1.03 * other.seconds, f"the older build: {other.seconds:.3f} s") for other in others]


def main():
    sinew, folder, treebank, *older = sys.argv[1:]
    texts = read_documents(treebank)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        results = whole_pipeline(sinew, folder, texts, write_texts(texts, scratch / "texts.jsonl"))
        results += long_texts(sinew, folder, texts, scratch)
        results += fewer_components(sinew, older, folder, texts, scratch)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
