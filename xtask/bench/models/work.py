"""The models and their inputs, and a folder for converted models."""

import gzip
import json
import os
import re
from pathlib import Path

from huggingface_hub import snapshot_download

REAL = Path(os.environ.get("SHARED", Path(__file__).resolve().parents[4] / "shared")) / "real"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sinew-peers"
THREADS = len(os.sched_getaffinity(0))

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VISION = "google/vit-base-patch16-224"
SPEECH = "openai/whisper-tiny"
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def folder(model):
    return Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def cached(name, make):
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{name}")
        make(draft)
        draft.rename(path)
    return path


def sentences():
    return re.findall(r"^# text = (.*)", gzip.open(REAL / "ewt/dev.conllu.gz", "rt").read(), re.M)


def texts():
    """Each passage is longer than the encoder's 256 tokens, and is cut there."""
    lines = sentences()
    words = " ".join(lines).split()
    return {
        "embed_query": ["how long does it take to boil an egg"],
        "embed_sentences": lines[:256],
        "embed_passages": [" ".join(words[i * 300 : (i + 1) * 300]) for i in range(16)],
    }


def leave_for_rust():
    """Puts the encoder and its texts where `rust-peers models` looks for them."""
    cached("encoder", lambda path: path.symlink_to(folder(ENCODER)))
    cached("texts.json", lambda path: path.write_text(json.dumps(texts())))
