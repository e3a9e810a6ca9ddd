"""Times whole models in other engines. Prints one JSON line per workload and peer."""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import time

PEERS = {
    "encoders": ["torch", "onnxruntime", "openvino"],
    "speech": ["ctranslate2", "torch"],
    "decoders": ["llama_cpp", "ctranslate2", "torch"],
    "graphs": ["onnxruntime", "openvino"],
}


def median_seconds(step):
    """Median over 5 rounds of at least 100 ms, after a warm-up."""

    def timed(calls):
        start = time.perf_counter()
        for _ in range(calls):
            step()
        return (time.perf_counter() - start) / calls

    timed(1)
    calls = max(1, round(0.1 / timed(1)))
    return statistics.median(timed(calls) for _ in range(5))


def run_peer(family, peer):
    out = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        for name, step, facts in getattr(importlib.import_module(family), f"with_{peer}")():
            seconds = median_seconds(step)
            print(json.dumps({"name": name, "by": peer, "seconds": seconds, **facts}), file=out, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join(PEERS)}; all by default")
    parser.add_argument("--peer", help="one peer, in this process")
    args = parser.parse_args()
    if args.peer:
        run_peer(*args.families, args.peer)
        return
    # One process per peer, so that thread pools don't compete. Freed blocks stay, so that page faults don't count.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    env |= {
        "MALLOC_MMAP_THRESHOLD_": str(2**30),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
    }
    env |= {
        "OPENBLAS_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "CI": "true",
    }  # CI turns OpenVINO's telemetry off.
    for family in args.families or PEERS:
        for peer in PEERS[family]:
            subprocess.run([sys.executable, "-B", __file__, family, "--peer", peer], env=env, check=True)


if __name__ == "__main__":
    main()
