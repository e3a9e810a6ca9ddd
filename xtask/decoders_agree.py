"""Compares `sinew generate` and `sinew eval` with transformers, on published language models.

    python xtask/decoders_agree.py target/release/sinew [--only TEXT]... [--prompts N] [--tokens N] [--logits PROGRAM]

Greedy tokens and their text must be the same, and so must the number of tokens in the prompts and what they are given.
With the program that `cargo build --release -p bench-models --example logits` makes, every logit is compared too.
The script needs the packages of .ci/requirements.txt, and downloads the models into the Hugging Face cache.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile

import numpy as np
import torch
import transformers

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
# Of the mean log-probability of a prompt and its continuation.
TOLERANCE = 1e-4
LOGIT_TOLERANCE = 1e-3
PROMPTS = [
    "Explain why the sky is blue.",
    "Zoë and Jose\u0301 flew from São\u00a0Paulo to 東京 🙂 and paid  1234.50 euros, because",
    "def fibonacci(n):\n\tif n < 2:\n",
    "Write a short poem about the sea.",
    "The capital of Australia is",
    "List three uses of a paper clip.",
    "Once upon a time, in a village by a river,",
    "What is 17 times 23?",
    "Translate into French: the cat sleeps on the roof.",
    "Dear Sir or Madam,\n\nI am writing to",
    "Москва — столица",
    "SELECT name, count(*) FROM",
    "How do I boil an egg?",
    "   three spaces first, and two last  ",
    "In 1969, the first people to walk on the Moon",
    'She said, "I don\'t know," and',
    "Summarize: Rust is a language without a garbage collector that still prevents dangling pointers.",
    "1, 1, 2, 3, 5, 8,",
    "A",
    "Which is heavier, a kilogram of iron or one of feathers? Think step by step.",
]


def run(command: list[str], lines: str = "") -> dict:
    done = subprocess.run([*command, "--json"], input=lines.encode(), capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def logit_gap(program: str, name: str, model, ids) -> float:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        subprocess.run([program, f"hf:{name}", file.name, *map(str, ids[0].tolist())], check=True)
        return np.abs(np.load(file.name) - model(ids).logits[0].numpy()).max()


@torch.no_grad()
def agrees(sinew: str, name: str, prompts: list[str], tokens: int, logits: str | None) -> bool:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    differing, texts = [], []
    for number, prompt in enumerate(prompts):
        is_raw = number % 2 == 1 or not tokenizer.chat_template
        if is_raw:
            x = tokenizer(prompt, return_tensors="pt")
        else:
            chat = [{"role": "user", "content": prompt}]
            x = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**x, max_new_tokens=tokens, do_sample=False)[0, x.input_ids.shape[1] :].tolist()
        expected = {"text": tokenizer.decode(ids, skip_special_tokens=True), "ids": ids}
        flags = ["--prompt", prompt, "--max-tokens", str(tokens), "--temperature", "0", *["--raw"] * is_raw]
        if run([sinew, "generate", f"hf:{name}", *flags]) != expected:
            differing.append(prompt)
        texts.append(prompt + expected["text"])

    encoded = [tokenizer(text, return_tensors="pt").input_ids for text in texts]
    count = sum(ids.shape[1] - 1 for ids in encoded)
    loss = sum(model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in encoded if ids.shape[1] > 1) / count
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    score = run([sinew, "eval", f"hf:{name}", "-", "--format", "jsonl"], lines)
    gap = abs(math.log(score["perplexity"]) - loss)
    print(f"{name}: {len(differing)} of {len(prompts)} prompts continued otherwise; the loss is within {gap:.1e}")
    for prompt in differing:
        print(f"  {prompt!r}")
    if logits:
        worst = np.max([logit_gap(logits, name, model, ids) for ids in encoded])
        print(f"  the logits of every position are within {worst:.1e}")
        if not worst < LOGIT_TOLERANCE:
            return False
    return not differing and score["count"] == count and gap < TOLERANCE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sinew")
    parser.add_argument("--only", action="append", metavar="TEXT", help="the models whose names have this")
    parser.add_argument("--prompts", type=int, default=len(PROMPTS), metavar="N")
    parser.add_argument("--tokens", type=int, default=64, metavar="N")
    parser.add_argument("--logits", metavar="PROGRAM")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    models = [model for model in MODELS if any(part in model for part in arguments.only or [""])]
    prompts = PROMPTS[: arguments.prompts]
    failed = [
        model for model in models if not agrees(arguments.sinew, model, prompts, arguments.tokens, arguments.logits)
    ]
    if failed or not models:
        sys.exit(f"error: these differ from Python: {', '.join(failed)}" if failed else "error: no model has that name")
