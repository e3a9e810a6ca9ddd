"""Runs the node cases that the onnx package generates through `sinew predict`.

    python xtask/onnx_cases.py target/release/sinew [PART_OF_A_NAME]

A case passes, within its own tolerance, or is refused with an error that names what is not supported. Anything else is
wrong, and fails this check.
"""

import collections
import os
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx_files import DTYPES, load_tensors, save_tensors

LEAST_PASSED = 1700


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_storable(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name in DTYPES


def difference(case, got, expected):
    """What is wrong with one output, if anything."""
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"got {got.dtype} {got.shape}, expected {expected.dtype} {expected.shape}"
    if "bernoulli" in case.name:  # The expected draws are those of NumPy's generator.
        return None if np.isin(got, [0, 1]).all() else "draws other than 0 and 1"
    if got.dtype.kind in "biu":
        return None if np.array_equal(got, expected) else f"{np.sum(got != expected)} of {got.size} integers differ"
    rtol = max(case.rtol, 2**-6) if got.dtype.name == "bfloat16" else case.rtol  # As in onnx's own runner.
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    is_close = np.isclose(got, expected, rtol, case.atol, equal_nan=True)
    if is_close.all():
        return None
    return f"{np.sum(~is_close)} of {got.size} differ: got {got[~is_close][:3]}, expected {expected[~is_close][:3]}"


def judge(sinew, case):
    """The verdict and its reason."""
    graph = case.model.graph
    with tempfile.TemporaryDirectory() as folder:
        model, given, results = (Path(folder, name) for name in ["m.onnx", "x.safetensors", "y.safetensors"])
        model.write_bytes(case.model.SerializeToString())
        for inputs, outputs in case.data_sets:
            named = {info.name: as_array(value) for info, value in zip(graph.input, inputs, strict=False)}
            save_tensors(given, {name: value for name, value in named.items() if is_storable(value)})
            command = [sinew, "predict", model, given, "--output", results]
            done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"SINEW_THREADS": "1"})
            if done.returncode != 0:
                reason = re.sub(r'^error: (\S+m\.onnx: )?| ".*?"', "", done.stderr.strip())
                return ("refused" if done.returncode == 1 and "not supported" in reason else "wrong"), reason
            got = load_tensors(results)
            for info, expected in zip(graph.output, outputs, strict=True):
                if problem := difference(case, got[info.name], np.asarray(as_array(expected))):
                    return "wrong", f"{info.name}: {problem}"
    return "passed", ""


def main(sinew, only=""):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if only in case.name]
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda case: judge(sinew, case), cases))
    refusals = collections.Counter(reason for verdict, reason in verdicts if verdict == "refused")
    for reason, count in refusals.most_common(10):
        print(f"refused {count:3}: {reason}")
    for case, (verdict, reason) in zip(cases, verdicts, strict=True):
        if verdict == "wrong":
            print(f"WRONG {case.name}: {reason}")
    counts = collections.Counter(verdict for verdict, _ in verdicts)
    print(f"{len(cases)} cases: {counts['passed']} passed, {counts['refused']} refused, {counts['wrong']} wrong")
    return counts["wrong"] > 0 or (not only and counts["passed"] < LEAST_PASSED)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
