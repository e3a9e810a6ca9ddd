"""Writes the tests' pipeline, which has random weights, and what spaCy makes of a few texts with it. Needs spaCy."""

import json
import shutil
from pathlib import Path

import numpy as np
import spacy
from common import architecture
from spacy.tokenizer import Tokenizer
from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex

TESTS = Path(__file__).parent.parent / "tests" / "spacy"
TEXTS = [
    "",
    " ",
    "Ada doesn't live in Zürich.",
    '  "Well...." said  Bob\t(twice), +1 or +x: 5km\n',
    "See www.example.org/a-b, not well-known a-b; e.g. this:-) (e.g.) or :-)",
    "İstanbul's ΟΔΟΣ costs €5, m² ½ Ⅷ 😀 I number _ gonna ad hoc\x1cx",
]
# sinew runs this in parts, and an entity lies across the end of the first.
LONG = ("stay 5km from a well-known lake. Ada met Bob in Zürich, twice.  They didn't ", 200)


def tokenizer(nlp):
    rules = {word: [{"ORTH": word}] for word in ("e.g.", ":-)", "ad hoc")}
    for verb in "does", "did":
        rules[verb + "n't"] = [{"ORTH": verb}, {"ORTH": "n't", "NORM": "not"}]
    return Tokenizer(
        nlp.vocab,
        rules,
        prefix_search=compile_prefix_regex(['"', r"\(", "€", ":", r"\+(?![0-9])"]).search,
        suffix_search=compile_suffix_regex(['[",;:)]', r"\.\.+", "'s", r"(?<=[a-z])\.", "(?<=[0-9])k?m"]).search,
        infix_finditer=compile_infix_regex([r"(?<=\w)-(?=\w)", "(?<=[a-z]):", r"(?<=:)-"]).finditer,
        url_match=spacy.util.re.compile(r"^(?:\S+(?::\S*)?@)?(?:\w+\.)+[a-z]{2,5}(?:/\S*)?$").match,
    )


def pipeline():
    nlp = spacy.blank("en")
    nlp.tokenizer = tokenizer(nlp)
    attrs = ["NORM", "SHAPE", "SPACY", "IS_SPACE", "ORTH", "LOWER"]
    embed = architecture("MultiHashEmbed.v2", width=6, attrs=attrs, rows=[11] * 6, include_static_vectors=False)
    encode = architecture("MaxoutWindowEncoder.v2", width=6, depth=2, window_size=1, maxout_pieces=2)
    nlp.add_pipe("tok2vec", config={"model": architecture("Tok2Vec.v2", embed=embed, encode=encode)})
    listener = architecture("Tok2VecListener.v1", width=6)
    tagger = nlp.add_pipe("tagger", config={"model": architecture("Tagger.v2", tok2vec=listener)})
    cnn = architecture("HashEmbedCNN.v2", width=4, depth=1, embed_size=14, window_size=2, maxout_pieces=3)
    ner = nlp.add_pipe("ner", config={"model": {"tok2vec": cnn, "hidden_width": 8}})
    nlp.add_pipe("sentencizer")
    for label in "A", "B", "C", "D":
        tagger.add_label(label)
    for label in "PLACE", "NAME":
        ner.add_label(label)
    nlp.initialize()
    nlp.vocab.lookups.add_table("lexeme_norm", {"gonna": "going to", "I": "me"})
    rng = np.random.default_rng(0)
    for node in (node for name in ("tok2vec", "tagger", "ner") for node in nlp.get_pipe(name).model.walk()):
        for name in node.param_names:
            noise = rng.standard_normal(node.get_param(name).shape, dtype=np.float32)
            # Large biases would give every token the same tag.
            node.set_param(name, {"b": noise / 10, "G": 1 + noise / 10}.get(name, noise))
    return nlp


def main():
    folder = TESTS / "tiny"
    shutil.rmtree(folder, ignore_errors=True)
    pipeline().to_disk(folder)
    nlp = spacy.load(folder)
    with open(TESTS / "tiny.jsonl", "w", encoding="utf-8") as out:
        for text, times in [*((text, 1) for text in TEXTS), LONG]:
            doc = nlp(text * times)
            case = {"text": text, "times": times, "tags": "".join(token.tag_ for token in doc)}
            case["ents"] = " ".join(f"{ent.start}{ent.label_[0]}{len(ent)}" for ent in doc.ents)
            case["tokens"] = [[token.text, token.idx, token.norm_] for token in doc[:40]]
            print(json.dumps(case, ensure_ascii=False), file=out)
    used = {"config.cfg", "tokenizer", "lookups.bin", "model", "cfg", "moves", "sentencizer.json"}
    for path in folder.rglob("*"):
        if path.is_file() and path.name not in used:
            path.unlink()


if __name__ == "__main__":
    main()
