"""Times `sinew predict` beside spaCy on the same texts: timing.py SINEW FOLDER ANSWERS.jsonl.gz… Needs spaCy and Linux.

sinew's time includes starting, loading the pipeline and writing JSON; spaCy's includes none of that.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import spacy
from check import read_answers, write_texts
from thinc.api import NumpyOps, set_current_ops

ROUNDS = 7


def run_sinew(command):
    """The seconds to the first line and to the end, and the most memory seen, in MiB."""
    start, first, peak = time.perf_counter(), None, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.stdout.read1(1 << 16):
            first = first or time.perf_counter() - start
            # `ru_maxrss` would count this script's memory too.
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak] + [int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM")])
    if process.returncode:
        sys.exit("sinew failed")
    return first, time.perf_counter() - start, peak


def run_spacy(nlp, texts):
    start = time.perf_counter()
    for _ in nlp.pipe(texts):
        pass
    return time.perf_counter() - start


def main():
    sinew, model, *paths = sys.argv[1:]
    answers = read_answers(paths)
    texts, tokens = [answer["text"] for answer in answers], sum(len(answer["tokens"]) for answer in answers)
    set_current_ops(NumpyOps(use_blis=False))
    nlp = spacy.load(model, enable=["tok2vec", "tagger", "ner"])
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        command = [sinew, "predict", model, write_texts(answers, folder), "--json"]
        # The two take turns, so that a busy spell on the machine falls on both.
        for _ in range(ROUNDS):
            rounds.append((*run_sinew(command), run_spacy(nlp, texts)))
            time.sleep(0.3)  # OpenBLAS's threads spin for a while after their last product.
    firsts, totals, peaks, spacys = zip(*rounds)
    first, ours, peak, theirs = min(firsts), min(totals), max(peaks), min(spacys)
    print(f"spaCy: {tokens / theirs:,.0f} tokens/s")
    print(
        f"sinew: {tokens / ours:,.0f} tokens/s ({theirs / ours:.1f} times), first answer {first:.2f} s, {peak:.0f} MiB"
    )
    sys.exit(theirs / ours < 8 or first > 0.3 or peak > 150)


if __name__ == "__main__":
    main()
