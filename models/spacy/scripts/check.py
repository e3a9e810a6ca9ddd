"""Compares the tagger and recognizer alone with spaCy's stored answers: check.py SINEW FOLDER ANSWERS.jsonl.gz…"""

import gzip
import json
import sys

from common import predict

# Sums in another order can flip a tag whose two best scores are almost equal.
ALLOWED = {"tokens": 0, "starts": 0, "norms": 0, "tags": 2, "ents": 2}


def read_answers(paths):
    answers = []
    for path in paths:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            answers += map(json.loads, lines)
    return answers


def main():
    sinew, model, *paths = sys.argv[1:]
    answers = read_answers(paths)
    results = predict(sinew, model, [answer["text"] for answer in answers], "--enable", "tagger,ner")
    wrong = dict.fromkeys(ALLOWED, 0)
    for answer, result in zip(answers, results, strict=True):
        for field in (field for field in ALLOWED if answer[field] != result[field]):
            print(f"{answer['id']}: {field}: expected {answer[field]}, got {result[field]}")
            wrong[field] += sum(a != b for a, b in zip(answer[field], result[field])) if field == "tags" else 1
    print(f"{len(answers)} texts, {sum(len(answer['tokens']) for answer in answers)} tokens; differences: {wrong}")
    sys.exit(any(wrong[field] > ALLOWED[field] for field in ALLOWED))


if __name__ == "__main__":
    main()
