"""Compares `sinew predict` with transformers, on whisper-tiny and a recording of speech.

    python xtask/whisper_agrees.py target/release/sinew speech.wav

The recording is mono, at 16 kHz and at most 30 seconds long. Its transcript and segments must be Python's. A 44.1 kHz
stereo MP3 of it, ten copies joined end to end and int8 weights must give the same words, and silence and noise none.
The script needs the packages of .ci/requirements.txt, and downloads the model into the Hugging Face cache.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import transformers

MODEL = "openai/whisper-tiny"
RATE = 16_000


def predict(sinew: str, *arguments) -> list[dict]:
    command = [sinew, "predict", f"hf:{MODEL}", "--json", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    return [json.loads(line) for line in output.splitlines()]


def python_answers(samples: np.ndarray) -> tuple[str, list[dict]]:
    processor = transformers.WhisperProcessor.from_pretrained(MODEL)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features

    def spell(ids) -> str:
        return processor.decode(ids, skip_special_tokens=True).strip()

    timed = model.generate(features, return_timestamps=True, return_segments=True)["segments"][0]
    segments = [
        {"start": round(float(part["start"]), 2), "end": round(float(part["end"]), 2), "text": spell(part["tokens"])}
        for part in timed
    ]
    return spell(model.generate(features)[0]), segments


def words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sinew")
    parser.add_argument("recording")
    arguments = parser.parse_args()
    samples, rate = soundfile.read(arguments.recording, dtype="float32")
    if rate != RATE or samples.ndim != 1 or len(samples) > 30 * RATE:
        parser.error("the recording must be mono, at 16 kHz and at most 30 seconds long")
    text, segments = python_answers(samples)

    faster = scipy.signal.resample_poly(samples, 441, 160)
    noise = np.random.default_rng(0).normal(size=5 * RATE)
    variants = {
        "stereo.mp3": (np.stack([faster, 0.5 * faster], axis=1), 44_100, words(text)),
        "ten.flac": (np.tile(samples, 10), RATE, words(" ".join([text] * 10))),
        "silence.wav": (np.zeros(5 * RATE), RATE, ""),
        "hiss.wav": (0.002 * noise, RATE, ""),
        "empty.wav": (np.zeros(0), RATE, ""),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (sound, sound_rate, _) in variants.items():
            soundfile.write(Path(folder, name), sound, sound_rate)
        plain, *others = predict(arguments.sinew, arguments.recording, *(Path(folder, name) for name in variants))
    [timed] = predict(arguments.sinew, arguments.recording, "--timestamps")
    [narrow] = predict(arguments.sinew, arguments.recording, "--weights", "int8")
    checks = [
        ("transcript", plain["text"], text),
        ("segments", timed["segments"], segments),
        ("int8", words(narrow["text"]), words(text)),
        *((name, words(got["text"]), variants[name][2]) for name, got in zip(variants, others, strict=True)),
    ]
    for name, got, expected in checks:
        print(f"{name}: agrees" if got == expected else f"{name}: got {got!r}, expected {expected!r}")
    return int(any(got != expected for _, got, expected in checks))


if __name__ == "__main__":
    sys.exit(main())
