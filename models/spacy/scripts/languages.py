"""Compares each language's blank pipeline with spaCy's: languages.py SINEW [CODE…]. Needs spaCy.

The tokens and norms are in sinew's output. For the other attributes the pipeline gets a rule for each word, which
gives it a lemma only if all of them are as spaCy has them.
"""

import contextlib
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import spacy
import srsly
from common import predict, record
from make_tables import DATA, has_rule_tokenizer, language_codes

ATTRIBUTES = """LOWER PREFIX SUFFIX SHAPE LENGTH IS_ALPHA IS_ASCII IS_DIGIT IS_LOWER IS_UPPER IS_TITLE IS_PUNCT
IS_SPACE IS_STOP IS_BRACKET IS_QUOTE IS_LEFT_PUNCT IS_RIGHT_PUNCT IS_CURRENCY LIKE_URL LIKE_EMAIL LIKE_NUM""".split()
TEXTS = [
    "  (Ada) doesn't  go 5km, e.g. to Zürich-Ost... ad hoc:-) «oui» „ja“ ‘x’ [1] <b> ``q'' a/b a--b 2-3 1+2 x=y\n",
    "$5 5€ 10% 1,000.50 -3 +1/2 ±4 ~5 1º 2nd 3yèm 12:30 20°C ½ m² Ⅷ ٣٤ ३४ US$ Rp EUR evro ₹ 1.-2. 1990s",
    "www.example.org/a-b https://a.b/c?d=e example.com a.b:80 x.y/ me@example.org @you #tag 10.0.0.1 c++ AT&T",
    "l'homme L’Été d'abord Anti-Gel entr'acte saut-de-ski VA-T-IL dell'arte M'ap n’ap 't o'clock ǅa İstanbul'da ΟΔΟΣ",
    "Привет, мир! кто-то. שָׁלוֹם. مرحبا، العالم؟ नमस्ते। लड़कियाँ गरेको 你好。 ሰላም። 😀 a\u00a0b\u200bc\x1cd\te… —f",
]
WORDS_OF_A_KIND = 150


def some(words):
    words = sorted(words)
    return words[:: 1 + len(words) // WORDS_OF_A_KIND]


def texts_for(nlp, tables):
    words = some(nlp.tokenizer.rules or []) + some(nlp.Defaults.stop_words) + some(tables.get("currency_words", []))
    with contextlib.suppress(ModuleNotFoundError):
        for name, listed in vars(importlib.import_module(f"spacy.lang.{nlp.lang}.lex_attrs")).items():
            if name in ("_num_words", "_ordinal_words"):
                words += some(listed)
    texts = [*TEXTS, *(f"{word} ({word}), {word.title()}." for word in words)]
    with contextlib.suppress(ModuleNotFoundError):
        texts += importlib.import_module(f"spacy.lang.{nlp.lang}.examples").sentences
    return texts


def rules_for(docs, attributes):
    """The values are numbers, as the matcher sees them."""
    rows = {token.text: row for doc in docs for token, row in zip(doc, doc.to_array(attributes).tolist())}
    patterns = [[{"ORTH": word, **dict(zip(attributes, row))}] for word, row in rows.items()]
    return [{"patterns": patterns, "attrs": {"LEMMA": "same"}}]


def compare(sinew, tables, folder):
    """What differs."""
    nlp = spacy.blank(tables["code"])
    texts = texts_for(nlp, tables)
    docs = [nlp.make_doc(text) for text in texts]
    nlp.add_pipe("attribute_ruler")
    nlp.to_disk(folder)
    attributes = [name for name in ATTRIBUTES if name != "LIKE_NUM" or tables["numbers"]]
    srsly.write_msgpack(folder / "attribute_ruler" / "patterns", rules_for(docs, attributes))
    problems = []
    for doc, ours in zip(docs, predict(sinew, folder, texts), strict=True):
        theirs = record(doc)
        fields = [field for field in ("tokens", "starts", "norms") if theirs[field] != ours[field]]
        if fields:
            problems.append(f"expected {theirs[fields[0]]}, got {ours[fields[0]]}")
        else:
            problems += [f"attributes of {word!r}" for word, lemma in zip(ours["tokens"], ours["lemmas"]) if not lemma]
    return sum(map(len, docs)), problems


def is_refused(sinew, code, folder):
    """Only the config is written, since these tokenizers need other packages."""
    (folder / "vocab").mkdir()
    config = spacy.util.get_lang_class(code).default_config.copy()
    config["nlp"]["lang"] = code
    config.to_disk(folder / "config.cfg")
    try:
        predict(sinew, folder, ["a"])
    except subprocess.CalledProcessError as error:
        return f"spacy.{code}." in error.stderr.decode()
    return False


def main():
    sinew, *codes = sys.argv[1:]
    tables = {
        tables["code"]: tables for tables in map(json.loads, (DATA / "languages.jsonl").read_bytes().splitlines())
    }
    equal, refused, failed, tokens = [], [], [], 0
    for code in codes or language_codes():
        with tempfile.TemporaryDirectory() as folder:
            if not has_rule_tokenizer(code):
                (refused if is_refused(sinew, code, Path(folder)) else failed).append(code)
                continue
            try:
                count, problems = compare(sinew, tables[code], Path(folder))
            except subprocess.CalledProcessError as error:
                count, problems = 0, [error.stderr.decode()[:300]]
        tokens += count
        (failed if problems else equal).append(code)
        for problem in problems[:3]:
            print(f"{code}: {problem}", flush=True)
    print(f"{len(equal)} languages equal spaCy's on {tokens} tokens; refused by name: {refused}; failed: {failed}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
