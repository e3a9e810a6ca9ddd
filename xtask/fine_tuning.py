"""Fine-tunes the example configs on real data, and checks that Python gives the same answers with what sinew exports.

    python xtask/fine_tuning.py target/release/sinew REAL [--only NAME]... [--keep DIR]

REAL is the folder of real data, with `genres` and `entities`. The script needs the packages of .ci/requirements.txt,
and downloads all-MiniLM-L6-v2. The check `architectures` needs neither the data nor the download.
"""

import argparse
import csv
import gzip
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers
import transformers_judge as judge

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "models/transformers/tests/fixtures"
TOLERANCE = 1e-3
COMPARED_TEXTS = 100

# For each head, a little data for the tiny checkpoints, Python's answers, and its class.
TEXT_HEADS = {
    "classes": ("text,label\nthe cat,a\nin Paris,b\nsat,c\n", judge.classify, "AutoModelForSequenceClassification"),
    "tokens": ("the O\ncat B-A\nin I-A\nParis B-B\n", judge.find_entities, "AutoModelForTokenClassification"),
    "embedding": ("text,text_pair\nthe cat,sat\nin,Paris\n", judge.embed, "AutoModel"),
}
TEXT_ENCODERS = [
    "bert-modules",
    "bert-entities",
    "distilbert-classifier",
    "roberta-masked",
    "xlm-roberta-reranker",
    "mpnet-sentence",
    "modernbert-classifier",
]


def expect(holds, claim):
    print("ok    " if holds else "FAILED", claim, flush=True)
    return holds


def sinew(*words):
    done = subprocess.run([options.sinew, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"sinew {words} failed: {done.stderr}")
    return done.stdout


def train(config, train_file, dev_file, name=None):
    """Returns the model's folder, which an earlier check or run may have made."""
    model = kept / (name or config.stem)
    if not (model / "meta.json").exists():
        files = ["--set", f"data.train={train_file}", "--set", f"data.dev={dev_file}"]
        sinew("train", config, "--output", model, "--no-checkpoint", *files)
    return model


def figure(model, data, name):
    return json.loads(sinew("eval", model, data, "--json"))[name]


def predict(model, records):
    if "image" in records[0]:
        inputs = [record["image"] for record in records]
    else:
        inputs = [scratch / "texts.jsonl"]
        inputs[0].write_text("".join(json.dumps(record) + "\n" for record in records))
    return [json.loads(line) for line in sinew("predict", model, *inputs, "--json").splitlines()]


def export(model):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    sinew("export", model, "--format", "transformers", "--output", folder)
    return str(folder)


def difference(got, wanted):
    """The largest in any number of two answers. It is infinite if their labels or spans differ."""
    if "entities" in wanted:
        spans = [[(it["label"], it["start"], it["end"]) for it in answer["entities"]] for answer in (got, wanted)]
        scores = [[it["score"] for it in answer["entities"]] for answer in (got, wanted)]
        return np.abs(np.subtract(*scores)).max(initial=0) if spans[0] == spans[1] else np.inf
    key = "logits" if "logits" in wanted else "embedding"
    return np.abs(np.subtract(got[key], wanted[key])).max() if got.get("label") == wanted.get("label") else np.inf


def python_agrees(name, model, answer, python_class, records):
    folder = export(model)
    _, loading = getattr(transformers, python_class).from_pretrained(folder, output_loading_info=True)
    # An embedding doesn't read the pooler.
    missing = [key for key in loading["missing_keys"] if not key.startswith("pooler.")]
    faults = [*missing, *loading["unexpected_keys"], *loading["mismatched_keys"]]
    # A trained model keeps to legal spans. As an export, it merges words as Python does.
    got = predict(folder if answer is judge.find_entities else model, records)
    worst = max(itertools.starmap(difference, zip(got, answer(folder, records), strict=True)))
    claim = f"{name}: Python loads the export{f' but for {faults}' if faults else ''}, and differs by {worst:.1e}"
    return expect(not faults and worst < TOLERANCE, claim)


def genres(part):
    return options.real / f"genres/{part}.csv.gz"


def texts(part):
    with gzip.open(genres(part), "rt", newline="") as file:
        return [row["text"] for row in csv.DictReader(file)]


def sample():
    dev = texts("dev")
    return [{"text": text} for text in dev[:: len(dev) // COMPARED_TEXTS]]


def on_genres(name):
    model = train(ROOT / f"examples/{name}.cfg", genres("train"), genres("dev"))
    return model, figure(model, genres("dev"), "accuracy")


def text():
    model, accuracy = on_genres("text")
    yield expect(accuracy >= 0.64, f"text: {accuracy:.2%}, at least 64%")
    yield python_agrees("text", model, *TEXT_HEADS["classes"][1:], sample())


def scratch_model():
    _, accuracy = on_genres("text-from-scratch")
    yield expect(accuracy > 0.5, f"text-from-scratch: {accuracy:.2%}, over 50%")


def lora():
    (_, full), (model, accuracy) = on_genres("text"), on_genres("text-lora")
    yield expect(accuracy >= full - 0.03, f"text-lora: {accuracy:.2%}, within 3 points of {full:.2%}")
    yield python_agrees("text-lora", model, *TEXT_HEADS["classes"][1:], sample())


def entities():
    train_file, dev_file = (options.real / f"entities/{part}.conll.gz" for part in ("train", "dev"))
    model = train(ROOT / "examples/entities.cfg", train_file, dev_file)
    f1 = figure(model, dev_file, "f1")
    yield expect(f1 >= 0.65, f"entities: F1 {f1:.4f}, at least 0.65")
    yield python_agrees("entities", model, *TEXT_HEADS["tokens"][1:], sample())


def halves(part, count):
    """A file of pairs: the first and the second half of each sentence that has ten words or more."""
    sentences = [words for words in map(str.split, texts(part)) if len(words) >= 10][:count]
    pairs = [(words[: len(words) // 2], words[len(words) // 2 :]) for words in sentences]
    path = scratch / f"{part}-halves.jsonl"
    path.write_text("".join(json.dumps({"text": " ".join(a), "text_pair": " ".join(b)}) + "\n" for a, b in pairs))
    return path


def embedding():
    dev = halves("dev", 400)
    model = train(ROOT / "examples/embedding.cfg", halves("train", 800), dev)
    before, after = (figure(it, dev, "mrr") for it in ("hf:sentence-transformers/all-MiniLM-L6-v2", model))
    yield expect(after > before, f"embedding: mean reciprocal rank {after:.4f}, above {before:.4f} before training")
    yield python_agrees("embedding", model, *TEXT_HEADS["embedding"][1:], sample())


def tiny(name, head, data):
    config = scratch / "tiny.cfg"
    model = f'@layers = "transformers.Encoder.v1"\nsource = {json.dumps(str(FIXTURES / name))}\nhead = "{head}"'
    config.write_text(f"[training]\nepochs = 2\n[model]\n{model}\n")
    return train(config, data, data, f"{name}-{head}")


def architectures():
    records = [{"text": text} for text in ["the cat sat on the mat", "Zoë, in Paris"]]
    for name, (head, (data, answer, python_class)) in itertools.product(TEXT_ENCODERS, TEXT_HEADS.items()):
        if (name, head) == ("modernbert-classifier", "embedding"):
            # This tiny tokenizer has no padding token, without which sentence-transformers runs nothing.
            continue
        (scratch / "tiny-data").write_text(data)
        yield python_agrees(f"{name}, {head}", tiny(name, head, scratch / "tiny-data"), answer, python_class, records)
    records = [{"image": str(FIXTURES / "wide.png")}]
    for name in ["vit-classifier", "dinov2"]:
        model = tiny(name, "classes", ROOT / "tasks/tests/fixtures/photos")
        yield python_agrees(name, model, judge.classify_images, "AutoModelForImageClassification", records)


CHECKS = {
    "architectures": architectures,
    "scratch": scratch_model,
    "text": text,
    "lora": lora,
    "entities": entities,
    "embedding": embedding,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sinew")
    parser.add_argument("real", type=Path)
    parser.add_argument("--only", action="append", choices=CHECKS, help="run this check; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the models here, and reuse those that are")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        kept = options.keep or scratch
        results = [result for name in options.only or CHECKS for result in CHECKS[name]()]
    sys.exit(not all(results))
