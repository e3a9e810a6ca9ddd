"""What the scripts share: running `sinew predict`, and spaCy's documents in the same form."""

import gzip
import json
import subprocess
import tempfile
from pathlib import Path


def read_documents(treebank):
    """The documents of a gzipped CoNLL-U file, with a blank line between paragraphs."""
    documents, gap = [], ""
    with gzip.open(treebank, "rt", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("# newdoc"):
                documents.append("")
            elif line.startswith("# newpar"):
                gap = "\n\n"
            elif line.startswith("# text = "):
                documents[-1] += (gap if documents[-1] else "") + line.removeprefix("# text = ").rstrip("\n")
                gap = " "
    return documents


def write_texts(texts, path):
    Path(path).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def predict(sinew, pipeline, texts, *options):
    """The records of `sinew predict --json`. If it fails, the exception has its message in `stderr`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sinew, "predict", pipeline, write_texts(texts, Path(folder) / "texts.jsonl"), "--json", *options]
        try:
            output = subprocess.run(command, check=True, capture_output=True).stdout
        except subprocess.CalledProcessError as error:
            error.add_note(error.stderr.decode())
            raise
    return [json.loads(line) for line in output.splitlines()]


def record(doc):
    """A spaCy document under the keys of `sinew predict --json --vector`."""
    fields = {
        "tokens": [token.text for token in doc],
        "starts": [token.idx for token in doc],
        "norms": [token.norm_ for token in doc],
        "tags": [token.tag_ for token in doc],
        "pos": [token.pos_ for token in doc],
        "morphs": [str(token.morph) for token in doc],
        "lemmas": [token.lemma_ for token in doc],
        "heads": [token.head.i for token in doc],
        "deps": [token.dep_ for token in doc],
        "sents": [[span.start, span.end] for span in doc.sents] if doc.has_annotation("SENT_START") else [],
        "ents": [[span.start, span.end, span.label_] for span in doc.ents],
        "vector": doc.vector.tolist(),
    }
    return fields | ({"cats": doc.cats} if doc.cats else {})


def architecture(name, **arguments):
    return {"@architectures": f"spacy.{name}", **arguments}
