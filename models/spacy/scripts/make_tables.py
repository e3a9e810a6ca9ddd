"""Exports what spaCy keeps in its code, and not in a pipeline's folder, to `data`. Needs spaCy."""

import importlib
import json
import pkgutil
from pathlib import Path

import spacy
from spacy.attrs import IS_CURRENCY, LANG, LIKE_NUM, NORM
from spacy.lang import lex_attrs
from spacy.lang.norm_exceptions import BASE_NORMS
from spacy.lang.tokenizer_exceptions import URL_MATCH
from spacy.pipeline import Lemmatizer
from spacy.symbols import IDS

DATA = Path(__file__).parent.parent / "data"
SIGNS = "+-±~"
# The languages whose `like_num` has the usual form: (takes a sign, ignores case, counts ordinal words).
NUMBER_RULES = {
    (True, False, True): "ar eu he ur",
    (True, False, False): "bo ca fi ky ml sa tt",
    (True, True, True): "da dsb en es fr hsb ht pt ro sl tn",
    (True, True, False): "bg cs hy lg sk sr sv",
    (False, True, True): "nl",
    (False, True, False): "lt pl si te",
    (False, False, True): "lb",
    (False, False, False): "tl uk",
}
ORDINAL_ENDINGS = {"en": ["st", "nd", "rd", "th"], "tn": ["th"], "ht": ["yèm"]}
CURRENCY_LISTS = {"id": "LIST_CURRENCY", "ms": "LIST_CURRENCY", "sl": "_currency_words"}


def language_codes():
    return sorted(module.name for module in pkgutil.iter_modules(spacy.lang.__path__) if module.ispkg)


def has_rule_tokenizer(code):
    tokenizer = spacy.util.get_lang_class(code).default_config["nlp"]["tokenizer"]
    return tokenizer["@tokenizers"] == "spacy.Tokenizer.v1"


def numbers(code, module):
    """None if the language's rule has another form."""
    rule = {"signs": SIGNS, "separators": ",.", "words": [], "ignores_case": False, "ordinal_endings": []}
    if module is None:
        return rule
    for (takes_sign, ignores_case, counts_ordinals), codes in NUMBER_RULES.items():
        if code in codes.split():
            return rule | {
                "signs": SIGNS if takes_sign else "",
                "separators": ",.ºª" if code == "pt" else ",.",
                "words": sorted({*module._num_words, *(module._ordinal_words if counts_ordinals else [])}),
                "ignores_case": ignores_case,
                "ordinal_endings": ORDINAL_ENDINGS.get(code, []),
            }
    return None


def own_lemmatizers(code):
    try:
        module = importlib.import_module(f"spacy.lang.{code}.lemmatizer")
    except ModuleNotFoundError:
        return []
    (own,) = (
        item
        for item in vars(module).values()
        if getattr(item, "__module__", None) == module.__name__ and isinstance(item, type)
    )
    methods = {"rule": ["rule_lemmatize", "is_base_form"], "lookup": ["lookup_lemmatize"]}
    is_own = lambda method: getattr(own, method) is not getattr(Lemmatizer, method)  # noqa: E731
    return [mode for mode, names in methods.items() if any(map(is_own, names))]


def own_norms(code, module):
    if code == "ht":
        return {"norms": module.NORM_MAP}
    groups = [{"endings": group, "cut": len(group[0])} for group in reversed(module._stem_suffixes)]
    return {"stemmer": {"groups": groups, "stops_when_short": {"hi": False, "ne": True}[code]}}


def language(code):
    defaults = spacy.util.get_lang_class(code).Defaults
    modules = {
        attribute: importlib.import_module(getter.__module__)
        for attribute, getter in defaults.lex_attr_getters.items()
        if attribute != LANG and getter is not lex_attrs.LEX_ATTRS.get(attribute)
    }
    assert set(modules) <= {NORM, LIKE_NUM, IS_CURRENCY}, f"{code} has code for other attributes"
    record = {"code": code, "own_lemmatizers": own_lemmatizers(code), "numbers": numbers(code, modules.get(LIKE_NUM))}
    if NORM in modules:
        record |= own_norms(code, modules[NORM])
    if IS_CURRENCY in modules:
        record["currency_words"] = sorted(getattr(modules[IS_CURRENCY], CURRENCY_LISTS[code]))
    return record | {"stop_words": sorted(defaults.stop_words)}


def main():
    credit = "MIT licence, ExplosionAI GmbH, spaCy GmbH, Matthew Honnibal"
    tables = {
        "source": f"values exported from spaCy {spacy.__version__} ({credit})",
        "symbols": {name: int(number) for name, number in IDS.items()},
        "base_norms": BASE_NORMS,
        "top_level_domains": sorted(lex_attrs._tlds),
        "url_pattern": URL_MATCH.__self__.pattern,
    }
    (DATA / "tables.json").write_text(json.dumps(tables, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")
    lines = [json.dumps(language(code), ensure_ascii=False, separators=(",", ":")) for code in language_codes()]
    (DATA / "languages.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
