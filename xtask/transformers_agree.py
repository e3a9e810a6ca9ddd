"""Compares `sinew predict` with transformers and sentence-transformers, on published models.

    python xtask/transformers_agree.py target/release/sinew REAL [--only TEXT]... [--texts N]

REAL is the folder of real data. It has `photos`, and texts in `spacy-dev.jsonl.gz` and `spacy-edge.jsonl.gz`. The
script needs the packages of .ci/requirements.txt, and downloads the models into the Hugging Face cache.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers_judge as judge
from PIL import Image

MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": judge.embed,
    "cross-encoder/ms-marco-MiniLM-L6-v2": judge.rerank,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": judge.classify,
    "dslim/bert-base-NER": judge.find_entities,
    "FacebookAI/roberta-base": judge.embed,
    "FacebookAI/xlm-roberta-base": judge.embed,
    "sentence-transformers/all-mpnet-base-v2": judge.embed,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": judge.embed,
    "answerdotai/ModernBERT-base": judge.embed,
    "google/vit-base-patch16-224": judge.classify_images,
    "facebook/dinov2-small": judge.embed_images,
}
TOLERANCES = {"embedding": 1e-4, "logits": 1e-3, "score": 1e-3, "probability": 1e-3}
UNUSUAL = [
    "Zoë Müller met François in São Paulo; Jose\u0301 didn't.",
    "東京は日本の首都です。 Москва — столица России. مرحبا",
    "I ❤️ New\u00a0York 🙂👩‍👩‍👧  and\tso does Ada\u200b. ",
    "[CLS] a [MASK] <s> <mask> <pad> [PAD] </s>",
]


def texts_in(path: Path) -> list[str]:
    with gzip.open(path, "rt") as lines:
        return [json.loads(line)["text"] for line in lines]


def mixed_texts(real: Path, count: int) -> list[str]:
    """Odd ones, paragraphs, one of more than 512 tokens, and then sentences."""
    sentences = texts_in(real / "spacy-dev.jsonl.gz")
    long = [" ".join(sentences[start : start + size]) for start, size in [(100, 5), (200, 12), (0, 30)]]
    texts = texts_in(real / "spacy-edge.jsonl.gz") + UNUSUAL + long
    return texts + sentences[:: len(sentences) // count][: max(count - len(texts), 0)]


def pictures(real: Path, folder: Path) -> list[Path]:
    """Each photograph upright and on its side, as PNG, since JPEG decoders may differ in their last bits."""
    for photo in (real / "photos").iterdir():
        if photo.suffix in (".png", ".jpg"):
            image = Image.open(photo).convert("RGB")
            image.save(folder / f"{photo.stem}.png")
            image.rotate(90, expand=True).save(folder / f"{photo.stem}.turned.png")
    return sorted(folder.iterdir())


def compare(got: dict, expected: dict, gaps: dict) -> bool:
    """Whether all but the numbers are equal. `gaps` keeps the largest difference under each key."""
    is_same = got.get("truncated") == expected.get("truncated")
    for key in expected.keys() - {"ids", "truncated"}:
        if key in TOLERANCES:
            gaps[key] = max(gaps.get(key, 0), np.abs(np.subtract(got[key], expected[key])).max())
        elif key == "entities" and len(got[key]) == len(expected[key]):
            is_same &= all([compare(*pair, gaps) for pair in zip(got[key], expected[key])])
        else:
            is_same &= got[key] == expected[key]
    return is_same


def agrees(sinew: str, model: str, texts: list[str], images: list[Path]) -> bool:
    task = MODELS[model]
    if task in (judge.classify_images, judge.embed_images):
        records, inputs, lines = [{"image": image} for image in images], images, ""
    else:
        records = [{"text": text} for text in texts]
        if task is judge.rerank:
            records = [{"text": query, "text_pair": text} for query, text in zip(reversed(texts), texts)]
        inputs, lines = ["-"], "".join(json.dumps(record) + "\n" for record in records)
    command = [sinew, "predict", f"hf:{model}", *inputs, "--json"]
    output = subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout
    answers = [json.loads(line) for line in output.splitlines()]

    gaps = {}
    pairs = zip(records, answers, task(model, records), strict=True)
    differing = [record for record, got, expected in pairs if not compare(got, expected, gaps)]
    cut = sum("truncated" in answer for answer in answers)
    figures = ", ".join(f"{key} within {gap:.1e}" for key, gap in sorted(gaps.items()))
    print(f"{model}: {len(records)} inputs, {cut} cut, {len(differing)} answered otherwise; {figures}", flush=True)
    for record in differing[:3]:
        print(f"  {str(record)[:200]}")
    return not differing and all(gap < TOLERANCES[key] for key, gap in gaps.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sinew")
    parser.add_argument("real", type=Path)
    parser.add_argument("--only", action="append", metavar="TEXT", help="the models whose names have this")
    parser.add_argument("--texts", type=int, default=300, metavar="N")
    arguments = parser.parse_args()
    models = [model for model in MODELS if any(part in model for part in arguments.only or [""])]
    with tempfile.TemporaryDirectory() as folder:
        texts, images = mixed_texts(arguments.real, arguments.texts), pictures(arguments.real, Path(folder))
        failed = [model for model in models if not agrees(arguments.sinew, model, texts, images)]
    if failed or not models:
        sys.exit(f"error: these differ from Python: {', '.join(failed)}" if failed else "error: no model has that name")
