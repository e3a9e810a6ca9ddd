"""Compares every field of `sinew predict` with spaCy's. Needs spaCy.

    agree.py SINEW TREEBANK.conllu.gz FOLDER…

English pipelines run on the treebank's documents, and others on their file in `texts`. The first folder must be
English. It also gets an entity ruler, and text classifiers are trained on the treebank.

A difference counts as a tie if spaCy itself gives sinew's answer once its weights are off by a rounding error.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import spacy
from common import architecture, predict, read_documents, record
from spacy.training import Example

TEXTS = Path(__file__).parent / "texts"
TOLERANCE = 1e-4
ROUNDING = 1e-6
TIE_TRIALS = 30

PATTERNS = [
    {"label": "PLACE", "pattern": "New York", "id": "nyc"},
    {"label": "PLACE", "pattern": "the United States"},
    {"label": "FIRM", "pattern": "enron"},
    {"label": "ORG", "pattern": "al-Qaeda"},
    {"label": "LINK", "pattern": [{"LIKE_URL": True}]},
    {"label": "MAIL", "pattern": [{"LIKE_EMAIL": True}]},
    {"label": "PRICE", "pattern": [{"IS_CURRENCY": True}, {"LIKE_NUM": True, "OP": "+"}]},
    {"label": "CLOCK", "pattern": [{"TEXT": {"REGEX": r"^\d\d?:\d\d$"}}, {"LOWER": {"IN": ["am", "pm"]}, "OP": "?"}]},
    {"label": "PRAISE", "pattern": [{"POS": "ADV", "OP": "*"}, {"LEMMA": {"IN": ["good", "great"]}}, {"POS": "NOUN"}]},
    {"label": "TITLE", "pattern": [{"IS_TITLE": True, "IS_SENT_START": False, "OP": "{3,4}"}]},
    {"label": "TYPO", "pattern": [{"LOWER": {"FUZZY": "definitely"}}]},
    {"label": "SHOUT", "pattern": [{"IS_UPPER": True, "LENGTH": {">=": 4}}, {"IS_PUNCT": True, "OP": "!"}]},
    {"label": "PAST", "pattern": [{"DEP": "nsubjpass"}, {"MORPH": {"IS_SUPERSET": ["Tense=Past", "VerbForm=Fin"]}}]},
    {"label": "WHO", "pattern": [{"ENT_TYPE": "PERSON", "OP": "+"}, {"IS_STOP": True, "TAG": "POS"}]},
]
CNN = architecture(
    "HashEmbedCNN.v2",
    width=32,
    depth=1,
    embed_size=500,
    window_size=1,
    maxout_pieces=2,
    subword_features=True,
    pretrained_vectors=None,
)
CLASSIFIERS = [
    ("textcat", {}),
    ("textcat_multilabel", {}),
    ("textcat", {"model": architecture("TextCatBOW.v2", exclusive_classes=True, ngram_size=2, no_output_layer=False)}),
    ("textcat", {"model": architecture("TextCatCNN.v2", tok2vec=CNN, exclusive_classes=True)}),
]


def differences(expected, actual):
    """The names of the fields that differ."""
    return [field for field in expected if not is_same(field, expected[field], actual.get(field))]


def is_same(field, expected, actual):
    if field == "cats":
        return list(expected) == list(actual) and is_same("vector", [*expected.values()], [*actual.values()])
    if field == "vector":
        return np.allclose(expected, actual or [], rtol=TOLERANCE, atol=TOLERANCE)
    return expected == actual


@contextlib.contextmanager
def rounded_otherwise(nlp, rng):
    models = [pipe.model for _, pipe in nlp.pipeline if hasattr(getattr(pipe, "model", None), "walk")]
    nodes = [node for model in models for node in model.walk()]
    saved = [(node, name, node.get_param(name)) for node in nodes for name in node.param_names]
    for node, name, value in saved:
        node.set_param(name, value * (1 + ROUNDING * rng.standard_normal(value.shape, dtype=np.float32)))
    yield
    for node, name, value in saved:
        node.set_param(name, value)


def is_tie(nlp, text, actual):
    rng = np.random.default_rng(0)
    for _ in range(TIE_TRIALS):
        with rounded_otherwise(nlp, rng):
            if not differences(record(nlp(text)), actual):
                return True
    return False


def agrees(sinew, name, folder, texts):
    nlp = spacy.load(folder)
    expected = [record(doc) for doc in nlp.pipe(texts, batch_size=32)]
    actual = predict(sinew, folder, texts, *(["--vector"] if expected[0]["vector"] else []))
    ties = wrong = 0
    for text, theirs, ours in zip(texts, expected, actual, strict=True):
        fields = differences(theirs, ours)
        if fields and wrong < 3 and is_tie(nlp, text, ours):
            ties += 1
        elif fields:
            wrong += 1
            print(f"  {fields} differ in {text[:60]!r}")
    counts = ", ".join(f"{sum(len(item[field]) for item in expected)} {field}" for field in ("tokens", "sents", "ents"))
    print(f"{name}: {len(texts)} texts, {counts}; {ties} texts differ by a tie, {wrong} otherwise", flush=True)
    return wrong == 0


def with_entity_rulers(folder):
    """One ruler comes before the recognizer, and one that overwrites entities comes after it."""
    nlp = spacy.load(folder)
    before = nlp.add_pipe("entity_ruler", "before", before="ner", config={"phrase_matcher_attr": "LOWER"})
    before.add_patterns(PATTERNS[:9])
    after = nlp.add_pipe("entity_ruler", "after", config={"overwrite_ents": True, "phrase_matcher_attr": "LEMMA"})
    after.add_patterns([*PATTERNS[9:], {"label": "ADVICE", "pattern": "highly recommended"}])
    return nlp


def with_classifiers(texts):
    """Each has labels of its own, and learns for a few steps whether a text asks a question."""
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    for number, (factory, config) in enumerate(CLASSIFIERS):
        classifier = nlp.add_pipe(factory, f"classifier{number}", config=config)
        classifier.add_label(f"asks{number}")
        classifier.add_label(f"tells{number}")
    optimizer = nlp.initialize()
    for batch in spacy.util.minibatch([text[:200] for text in texts[::3]], 8):
        for _, classifier in nlp.pipeline:
            answers = [dict(zip(classifier.labels, ["?" in text, "?" not in text])) for text in batch]
            examples = [Example.from_dict(nlp.make_doc(text), {"cats": cats}) for text, cats in zip(batch, answers)]
            classifier.update(examples, sgd=optimizer)
    return nlp


def main():
    sinew, treebank, *folders = sys.argv[1:]
    documents = read_documents(treebank)
    results = []
    for folder in map(Path, folders):
        language = spacy.util.load_config(folder / "config.cfg")["nlp"]["lang"]
        texts = documents
        if language != "en":
            lines = (TEXTS / f"{language}.txt").read_text(encoding="utf-8").splitlines()
            texts = [*lines, " ".join(lines)]
        results.append(agrees(sinew, folder.name, folder, texts))
    made = {"entity rulers": with_entity_rulers(folders[0]), "text classifiers": with_classifiers(documents)}
    for name, nlp in made.items():
        with tempfile.TemporaryDirectory() as folder:
            nlp.to_disk(folder)
            results.append(agrees(sinew, name, folder, documents))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
