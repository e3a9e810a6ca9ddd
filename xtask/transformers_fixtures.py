"""Makes the tiny random checkpoints in models/transformers/tests/fixtures, each with Python's answers.

    python xtask/transformers_fixtures.py

It needs the packages of .ci/requirements.txt.
"""

import json
import shutil
import string
from pathlib import Path

import numpy
import torch
import transformers as hf
import transformers_judge as judge
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer, pre_tokenizers

FIXTURES = Path(__file__).resolve().parent.parent / "models/transformers/tests/fixtures"

WORDS = ["the", "cat", "sat", "on", "mat", "Paris", "in"]
LETTERS = [*string.ascii_lowercase, *"AJPTZé.,:'中"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
SIZES = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20}
LIMIT = 24

TEXTS = [
    "the cat sat on the mat",
    "the mat sat on the cat",
    "",
    "  ",
    "Zoé's café in Paris, e\u0301te\u0301.",
    "中文 🙂 the\u00a0cat\tsat ",
    "a <pad> [PAD] <mask> [MASK] b",
    # One short of the limit, at it, and past it.
    *(" ".join(["the"] * count) for count in [LIMIT - 3, LIMIT - 2, LIMIT - 1]),
    "The cat sat in Paris. " * 30,
]
SINGLES = [{"text": text} for text in TEXTS]
PAIRS = [
    {"text": TEXTS[a], "text_pair": TEXTS[b]} for a, b in [(0, 4), (4, 0), (2, 2), (0, 10), (10, 5), (9, 10), (6, 1)]
]
IMAGES = {"wide.png": (23, 41), "tall.png": (50, 19), "small.png": (7, 9)}


def wordpiece(special):
    tokens = [*special, *WORDS, *LETTERS, *(f"##{letter}" for letter in LETTERS[:32])]
    return {token: number for number, token in enumerate(tokens)}


def bert_tokenizer(kind=hf.BertTokenizer, limit=LIMIT, **options):
    return kind(wordpiece(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]), model_max_length=limit, **options)


def roberta_tokenizer(**options):
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("a", "t"), ("Ġ", "c"), ("Ġc", "at"), ("Ġ", "s"), ("i", "n")]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *letters, *map("".join, merges), "<mask>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return hf.RobertaTokenizer(vocabulary, merges, model_max_length=LIMIT, **options)


def unigram_tokenizer():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in WORDS), *LETTERS, "<mask>"]
    return hf.XLMRobertaTokenizer(
        [(piece, -1 - rank / 50) for rank, piece in enumerate(pieces)], model_max_length=LIMIT
    )


def named(labels):
    return {"id2label": dict(enumerate(labels))}


def save(name, kind, preprocessor, dtype=torch.float32, shard="1GB", **settings):
    """Every weight is large and random, so that none can be left out or misplaced unnoticed."""
    if isinstance(preprocessor, hf.PreTrainedTokenizerBase):
        settings = {"vocab_size": len(preprocessor), "max_position_embeddings": LIMIT + 2, **settings}
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    for path, parameter in model.named_parameters():
        is_gain = "norm" in path.lower() and path.endswith("weight")
        torch.nn.init.normal_(parameter, float(is_gain), 0.15 if path.endswith("bias") else 0.35)
    model.to(dtype).save_pretrained(FIXTURES / name, max_shard_size=shard)
    preprocessor.save_pretrained(FIXTURES / name)
    return FIXTURES / name


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def change(path, **settings):
    write(path, {**json.loads(path.read_text()), **settings})


def record(folder, task, inputs, file="answers.jsonl", **options):
    located = [{"image": FIXTURES / given["image"]} if "image" in given else given for given in inputs]
    lines = [
        json.dumps({"input": given, **answer}) for given, answer in zip(inputs, task(str(folder), located, **options))
    ]
    rounded = [json.loads(line, parse_float=lambda digits: round(float(digits), 7)) for line in lines]
    (folder / file).write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in rounded))


def without_tokenizer_json(folder, **settings):
    Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    write(folder / "tokenizer_config.json", {"model_max_length": LIMIT, **settings})


def as_all_minilm(folder, limit):
    """The first layout of sentence-transformers, with a wrong limit in each of the tokenizer's files."""
    steps = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    listed = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate(steps)
    ]
    write(folder / "modules.json", listed)
    write(folder / "1_Pooling/config.json", {"word_embedding_dimension": 12, "pooling_mode_mean_tokens": True})
    write(folder / "sentence_bert_config.json", {"max_seq_length": limit, "do_lower_case": False})
    change(folder / "tokenizer_config.json", model_max_length=limit + 2)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(10)
    tokenizer.enable_padding(length=10)
    tokenizer.save(str(folder / "tokenizer.json"))


def berts():
    folder = save("bert-sentence", hf.BertModel, bert_tokenizer(), **SIZES)
    as_all_minilm(folder, LIMIT)
    record(folder, judge.embed, SINGLES)

    folder = save("bert-modules", hf.BertModel, bert_tokenizer(do_lower_case=False), hidden_act="gelu_new", **SIZES)
    steps = [
        modules.Transformer(str(folder)),
        modules.Pooling(12, list(modules.Pooling.POOLING_MODES), include_prompt=False),
        modules.Dense(72, 10),
        modules.Normalize(),
        modules.Dense(10, 9, bias=False, activation_function=None),
    ]
    prompts = {"query": "the cat: ", "document": "on "}
    encoder = SentenceTransformer(modules=steps, prompts=prompts, default_prompt_name="document", truncate_dim=8)
    encoder.save(str(folder), create_model_card=False)
    change(folder / "sentence_bert_config.json", do_lower_case=True)
    record(folder, judge.embed, SINGLES)
    record(folder, judge.embed, SINGLES, "queries.jsonl", prompt_name="query")

    folder = save("bert-entities", hf.BertForTokenClassification, bert_tokenizer(), **named(TAGS), **SIZES)
    without_tokenizer_json(folder, do_lower_case=False)
    tensors = {"bert.embeddings.position_ids": torch.arange(LIMIT + 2)[None]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        tensors[name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")] = tensor.clone()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    record(folder, judge.find_entities, SINGLES)

    kind = hf.BertForSequenceClassification
    folder = save("bert-reranker", kind, bert_tokenizer(), torch.float16, "4KB", num_labels=1, **SIZES)
    change(folder / "config.json", sbert_ce_default_activation_function="torch.nn.modules.linear.Identity")
    record(folder, judge.rerank, PAIRS)

    labels = {"problem_type": "multi_label_classification", **named("abc")}
    folder = save("bert-unigram", kind, unigram_tokenizer(), hidden_act="relu", **labels, **SIZES)
    record(folder, judge.classify, SINGLES + PAIRS)


def descendants():
    sizes = {"dim": 12, "n_layers": 2, "n_heads": 3, "hidden_dim": 20}
    kind, tokenizer = hf.DistilBertForSequenceClassification, bert_tokenizer(hf.DistilBertTokenizer)
    folder = save("distilbert-classifier", kind, tokenizer, torch.bfloat16, **named(["no", "yes"]), **sizes)
    without_tokenizer_json(folder)
    record(folder, judge.classify, SINGLES + PAIRS)

    sizes = {**SIZES, "type_vocab_size": 1}
    folder = save("roberta-masked", hf.RobertaForMaskedLM, roberta_tokenizer(), **sizes)
    without_tokenizer_json(folder)
    record(folder, judge.embed, SINGLES)

    tokenizer = roberta_tokenizer(add_prefix_space=True)
    folder = save("roberta-entities", hf.RobertaForTokenClassification, tokenizer, **named(TAGS), **sizes)
    record(folder, judge.find_entities, SINGLES)

    folder = save(
        "xlm-roberta-reranker", hf.XLMRobertaForSequenceClassification, unigram_tokenizer(), num_labels=1, **sizes
    )
    record(folder, judge.rerank, PAIRS)

    # It is long enough for every bucket of distances.
    tokenizer = hf.MPNetTokenizer(wordpiece(["<s>", "<pad>", "</s>", "[UNK]", "<mask>"]))
    folder = save("mpnet-sentence", hf.MPNetModel, tokenizer, max_position_embeddings=152, **SIZES)
    as_all_minilm(folder, 150)
    record(folder, judge.embed, SINGLES)

    inputs = ["input_ids", "attention_mask"]
    backend = bert_tokenizer().backend_tokenizer
    tokenizer = hf.TokenizersBackend(tokenizer_object=backend, model_max_length=LIMIT, model_input_names=inputs)
    sizes = {**SIZES, "num_hidden_layers": 3, "global_attn_every_n_layers": 2, "local_attention": 6, "pad_token_id": 0}
    kind = hf.ModernBertForSequenceClassification
    folder = save("modernbert-classifier", kind, tokenizer, classifier_pooling="mean", **named("abc"), **sizes)
    record(folder, judge.classify, SINGLES + PAIRS)


def of_images():
    random = numpy.random.default_rng(0)
    for name, size in IMAGES.items():
        Image.fromarray(random.integers(0, 256, (*size, 3), numpy.uint8)).save(FIXTURES / name)
    images = [{"image": name} for name in IMAGES]

    sizes = {**SIZES, "image_size": 12, "patch_size": 4}
    folder = save("vit-classifier", hf.ViTForImageClassification, hf.ViTImageProcessor(), **named("abc"), **sizes)
    write(folder / "preprocessor_config.json", {"size": 12})
    record(folder, judge.classify_images, images)

    # The crop has fewer patches than the table of positions.
    processor = hf.BitImageProcessor(size={"shortest_edge": 15}, crop_size={"height": 12, "width": 12})
    sizes = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 20, "patch_size": 4}
    record(save("dinov2", hf.Dinov2Model, processor, mlp_ratio=2, **sizes), judge.embed_images, images)
    kind = hf.Dinov2ForImageClassification
    folder = save("dinov2-classifier", kind, processor, use_swiglu_ffn=True, **named("abc"), **sizes)
    record(folder, judge.classify_images, images)


if __name__ == "__main__":
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir(parents=True)
    berts()
    descendants()
    of_images()
    for path in FIXTURES.rglob("*.json"):
        write(path, json.loads(path.read_text()))
