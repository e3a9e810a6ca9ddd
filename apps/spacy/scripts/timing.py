"""Times `sinew predict` beside spaCy on the same texts: timing.py SINEW FOLDER ANSWERS.jsonl.gz… Needs spaCy and Linux.

sinew's time includes starting, loading the pipeline and writing JSON; spaCy's includes none of that.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from check import read_answers, write_texts

ROUNDS = 3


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


def run_spacy(model, texts):
    import spacy
    from thinc.api import NumpyOps, set_current_ops

    set_current_ops(NumpyOps(use_blis=False))
    nlp = spacy.load(model, enable=["tok2vec", "tagger", "ner"])
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        tokens = sum(map(len, nlp.pipe(texts)))
        times.append(time.perf_counter() - start)
    return tokens, min(times)


def main():
    sinew, model, *paths = sys.argv[1:]
    answers = read_answers(paths)
    with tempfile.TemporaryDirectory() as folder:
        command = [sinew, "predict", model, write_texts(answers, folder), "--json"]
        firsts, totals, peaks = zip(*(run_sinew(command) for _ in range(ROUNDS)))
    tokens, theirs = run_spacy(model, [answer["text"] for answer in answers])
    first, ours, peak = min(firsts), min(totals), max(peaks)
    print(f"spaCy: {tokens / theirs:,.0f} tokens/s")
    print(
        f"sinew: {tokens / ours:,.0f} tokens/s ({theirs / ours:.1f} times), first answer {first:.2f} s, {peak:.0f} MiB"
    )
    sys.exit(theirs / ours < 8 or first > 0.3 or peak > 150)


if __name__ == "__main__":
    main()
