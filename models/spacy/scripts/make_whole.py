"""Writes the tests' two pipelines that between them have every component, and spaCy's answers. Needs spaCy.

Their weights are random, and their settings are mostly those that the published pipelines leave out.
"""

import json
import shutil

import numpy as np
import spacy
from common import architecture, record
from make_tiny import TESTS, TEXTS, tokenizer
from spacy.lookups import Lookups
from spacy.symbols import POS, VERB
from spacy.training import Example
from spacy.vectors import Vectors

LISTENER = architecture("Tok2VecListener.v1", width=6)
CNN = architecture(
    "HashEmbedCNN.v2",
    width=4,
    depth=1,
    embed_size=8,
    window_size=1,
    maxout_pieces=2,
    subword_features=True,
    pretrained_vectors=None,
)
STORY = (
    "Ada met Bob in New York. The geese didn't like 2 or 3 boxes! They were walking, and dogs were flying to new "
    "york for €5 or 1,000 twice? Write to ada@example.org definately, said Zurich. Men gemacht gesagt Häuser 5s lies"
)
# The last is long enough to go through the encoder in two parts, and through the parser in many blocks.
CASES = [*((text, 1) for text in [*TEXTS, STORY]), (STORY + "\n", 23)]
LONG_FIELDS = ["heads", "sents", "ents", "cats", "vector"]

ATTRIBUTE_RULES = [
    ([{"TAG": "A"}], {"POS": "NOUN", "MORPH": "Number=Plur"}, 0),
    ([{"TAG": "B"}], {POS: VERB, "MORPH": "VerbForm=Fin|Tense=Past"}, 0),
    ([{"TAG": {"NOT_IN": ["A", "B"]}}], {"POS": "PROPN", "MORPH": "_"}, 0),
    (
        [{"LOWER": {"IN": ["geese", "boxes", "dogs", "5s", "men", "twice"]}}],
        {"POS": "NOUN", "MORPH": "Case=Nom,Acc"},
        0,
    ),
    ([{"SUFFIX": {"REGEX": "ing|ere|ies"}}], {"POS": "VERB", "MORPH": "Tense=Past"}, 0),
    ([{"TEXT": "Write"}], {"POS": "VERB", "MORPH": "VerbForm=Inf"}, 0),
    ([{"TEXT": "They"}], {"POS": "PRON"}, 0),
    ([{"LOWER": "did"}, {"NORM": "not"}], {"LEMMA": "no", "NORM": "never"}, -1),
    ([{"IS_SPACE": True, "DEP": {"NOT_IN": [""]}}], {"TAG": "_SP", "POS": "SPACE", "DEP": "dep"}, 0),
]
ENTITY_RULES = [
    {"label": "PLACE", "pattern": "New York", "id": "nyc"},
    {"label": "UNSEEN", "pattern": "york for"},
    {"label": "PRICE", "pattern": [{"IS_CURRENCY": True}, {"LIKE_NUM": True, "OP": "+"}]},
    {"label": "RANGE", "pattern": [{"IS_DIGIT": True}, {"OP": "{,2}"}, {"LENGTH": {"<": 2}, "SHAPE": "d"}]},
]
LATER_ENTITY_RULES = [
    {"label": "BIRD", "pattern": "geese"},
    {"label": "TYPO", "pattern": [{"LIKE_EMAIL": True, "OP": "?"}, {"LOWER": {"FUZZY": {"IN": ["definitely"]}}}]},
    {"label": "PETS", "pattern": [{"MORPH": {"INTERSECTS": ["Case=Acc"]}}, {"IS_PUNCT": True, "OP": "!"}]},
    {"label": "SUM", "pattern": [{"ENT_TYPE": "PRICE", "ENT_IOB": "I"}, {"IS_STOP": True, "OP": "*"}]},
    {"label": "CITY", "pattern": [{"IS_TITLE": True, "TEXT": {"FUZZY1": "Zürich"}}]},
]
LEMMA_TABLES = {
    "lemma_rules": {
        "noun": [["s", ""], ["xes", "x"], ["men", "man"]],
        "verb": [["ing", "e"], ["ing", ""], ["s", ""], ["ies", "y"]],
    },
    "lemma_index": {"noun": ["box", "twice"], "verb": ["walk", "lie"]},
    "lemma_exc": {"noun": {"geese": ["goose", "gander"]}, "verb": {"were": ["be"], "lies": ["lie"]}},
    "lemma_lookup": {"they": ["il"], "Bob": ["Robert"], "met": ["meet"], "in": ["at", "on"]},
}


def start(language, vectors):
    nlp = spacy.blank(language)
    nlp.tokenizer = tokenizer(nlp)
    nlp.vocab.vectors = vectors
    embed = architecture(
        "MultiHashEmbed.v2", width=6, attrs=["NORM", "SHAPE"], rows=[11, 7], include_static_vectors=True
    )
    encode = architecture("MaxoutWindowEncoder.v2", width=6, depth=2, window_size=1, maxout_pieces=2)
    nlp.add_pipe("tok2vec", config={"model": architecture("Tok2Vec.v2", embed=embed, encode=encode)})
    return nlp


def add(nlp, factory, labels=(), name=None, **config):
    component = nlp.add_pipe(factory, name, config=config)
    for label in labels:
        component.add_label(label)
    return component


def add_parser(nlp, **settings):
    add(nlp, "parser", ["a", "b", "a||b", "b||a"], model={"tok2vec": LISTENER, "hidden_width": 4, **settings})


def randomize(nlp, rng):
    for _, component in nlp.pipeline:
        for node in component.model.walk() if hasattr(component, "get_loss") else []:
            for name in node.param_names:
                noise = rng.standard_normal(node.get_param(name).shape, dtype=np.float32)
                # Large biases would give every token the same label.
                node.set_param(name, {"b": noise / 10, "G": 1 + noise / 10}.get(name, noise / 2))


def add_lemmatizer(nlp, mode):
    lookups = Lookups()
    for name, table in LEMMA_TABLES.items():
        lookups.add_table(name, table)
    add(nlp, "lemmatizer", mode=mode).initialize(lookups=lookups)


def english(rng):
    words = ["Ada", "live", "in", ".", "the", "dogs"]
    nlp = start("en", Vectors(data=rng.standard_normal((len(words), 3), dtype=np.float32), keys=words))
    add(nlp, "tagger", "ABC", model={"tok2vec": LISTENER})
    add_parser(nlp)
    add(nlp, "senter", model={"tok2vec": CNN})
    add(nlp, "ner", ["PLACE", "NAME"], model={"tok2vec": CNN, "hidden_width": 8, "maxout_pieces": 1})
    bag = architecture("TextCatBOW.v3", exclusive_classes=True, length=30, ngram_size=2, no_output_layer=False)
    add(nlp, "textcat", ["good", "bad", "dull"], model={"tok2vec": LISTENER, "linear_model": bag})
    nlp.initialize()
    randomize(nlp, rng)
    # Otherwise nearly every token would be a sentence.
    parser = nlp.get_pipe("parser")
    parser.model.get_ref("upper").get_param("b")[:] -= [3.0 * name.startswith(("D", "B")) for name in parser.move_names]

    # The rules come later, since `initialize` would clear them.
    rules = [{"patterns": [pattern], "attrs": attrs, "index": index} for pattern, attrs, index in ATTRIBUTE_RULES]
    nlp.add_pipe("attribute_ruler", before="ner").add_patterns(rules)
    nlp.add_pipe("entity_ruler", before="ner", config={"phrase_matcher_attr": "LOWER"}).add_patterns(ENTITY_RULES)
    add_lemmatizer(nlp, "rule")
    later = add(nlp, "entity_ruler", name="later_ruler", overwrite_ents=True, phrase_matcher_attr="LEMMA")
    later.add_patterns(LATER_ENTITY_RULES)
    nlp.disable_pipe("senter")
    return nlp


def german(rng):
    table = rng.standard_normal((13, 3), dtype=np.float32)
    nlp = start("de", Vectors(data=table, mode="floret", minn=2, maxn=3, hash_count=2, hash_seed=7))
    add(nlp, "sentencizer", punct_chars=[".", "!", "?"])
    add(nlp, "morphologizer", ["POS=NOUN|Case=Nom,Acc", "POS=VERB", "Number=Sing"], model={"tok2vec": LISTENER})
    more = {"model": {"tok2vec": LISTENER}, "extend": True, "overwrite": False}
    add(nlp, "morphologizer", ["POS=ADJ|Case=Dat", "Gender=Fem|POS=X"], "more_features", **more)
    add_parser(nlp, extra_state_tokens=True, use_upper=False)
    add(nlp, "ner", ["PLACE", "NAME"], model={"tok2vec": LISTENER, "hidden_width": 4, "extra_state_tokens": True})
    add(nlp, "trainable_lemmatizer", model={"tok2vec": LISTENER}, backoff=None, top_k=4, min_tree_freq=1)
    poolings = {f"use_reduce_{name}": True for name in ("first", "last", "max", "mean")}
    pooled = architecture("TextCatReduce.v1", tok2vec=LISTENER, exclusive_classes=False, **poolings)
    add(nlp, "textcat_multilabel", ["sport", "news"], model=pooled)
    attentive = architecture("TextCatParametricAttention.v1", tok2vec=CNN, exclusive_classes=True)
    add(nlp, "textcat", ["good", "bad"], model=attentive)
    lemmas = {"gemacht": "machen", "Häuser": "Haus", "dogs": "dog", "The": "the", "walking": "walk"}
    example = Example.from_dict(nlp.make_doc(" ".join(lemmas)), {"lemmas": list(lemmas.values())})
    nlp.initialize(lambda: [example])
    randomize(nlp, rng)
    add_lemmatizer(nlp, "lookup")
    return nlp


def prune(nlp, folder):
    """Removes what sinew does not read, which is most of the strings."""
    trees = nlp.get_pipe("trainable_lemmatizer").trees if "trainable_lemmatizer" in nlp.pipe_names else []
    used = {trees[index].get(key) for index in range(len(trees)) for key in ("orig", "subst")}
    strings = [string for string in nlp.vocab.strings if nlp.vocab.strings[string] in used]
    (folder / "vocab" / "strings.json").write_text(json.dumps(strings) + "\n")
    (folder / "meta.json").unlink()


def answers(name, texts, language=None, enable=None, fields=None):
    """With `language`, the config names that one instead."""
    overrides = {"nlp": {"lang": language}} if language else {}
    nlp = spacy.load(TESTS / name, config=overrides)
    nlp.select_pipes(enable=enable or nlp.pipe_names)
    for text, times in texts:
        expected = record(nlp(text * times))
        kept = fields or (LONG_FIELDS if times > 1 else expected)
        case = {"pipeline": name, "language": language, "enable": enable, "text": text, "times": times}
        yield case | {"expected": {field: expected[field] for field in kept}}


def main():
    spacy.util.fix_random_seed(0)
    rng = np.random.default_rng(0)
    pipelines = {TESTS / "english": english(rng), TESTS / "german": german(rng)}
    for folder, nlp in pipelines.items():
        shutil.rmtree(folder, ignore_errors=True)
        nlp.to_disk(folder)
    story, words = [(STORY, 1)], [("लड़कियाँ गरेको खाता कि M n Ada €", 1)]
    cases = [*answers("english", CASES), *answers("german", CASES)]
    cases += answers("english", story, enable=["tok2vec", "tagger", "ner"], fields=["tags", "heads", "sents", "ents"])
    for language in "fr", "sv":
        cases += answers("english", story, language, fields=["lemmas"])
    for language in "hi", "ne", "ht":
        cases += answers("english", words, language, enable=["tok2vec"], fields=["norms"])
    nlp = spacy.load(TESTS / "english")
    with nlp.select_pipes(disable=nlp.pipe_names):
        sentences = record(nlp.get_pipe("senter")(nlp(STORY)))["sents"]
    cases.append(cases[0] | {"enable": ["senter"], "text": STORY, "expected": {"sents": sentences}})
    lines = (json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n" for case in cases)
    (TESTS / "whole.jsonl").write_text("".join(lines), encoding="utf-8")
    for folder, nlp in pipelines.items():
        prune(nlp, folder)


if __name__ == "__main__":
    main()
