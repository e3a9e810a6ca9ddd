"""Makes the tiny random decoders in models/transformers/tests/decoders, each with Python's answers.

    python xtask/decoder_fixtures.py

It needs the packages of .ci/requirements.txt.
"""

import json
import shutil
from pathlib import Path

import torch
import transformers as hf
import transformers_judge as judge
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, pre_tokenizers, processors

FIXTURES = Path(__file__).resolve().parent.parent / "models/transformers/tests/decoders"

NEW_TOKENS = 12
PROMPTS = ["the cat sat", "Zoé's e\u0301te\u0301: 中 🙂\u00a0in  12\n"]
CHAT = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Zoé 中 🙂\u00a0?"},
    {"role": "assistant", "content": "<think>\nno\n</think>\n\nthe cat"},
    {"role": "user", "content": "in"},
]
TOOLS = [{"name": "a<b>é", "parameters": {"z": [1, 2.5, None], "a": {}}}]
SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 128,
}

# It starts with the token that the tokenizer adds too.
SHORT_TEMPLATE = """{{ bos_token }}{% for message in messages %}{{ message.role[0] + ':' + message.content }}
{% if message.role == 'assistant' %}{{ eos_token }}{% endif %}{% endfor %}{% if add_generation_prompt %}a:{% endif %}"""

# It has what published templates use.
FULL_TEMPLATE = """{%- set state = namespace(last=-1) %}
{%- for message in messages[::-1] %}
    {%- if message.role not in ['system', 'user', 'assistant'] %}
        {{- raise_exception('No such role: ' ~ message.role) }}
    {%- endif %}
    {%- if state.last < 0 and message['role'].startswith('us') %}{% set state.last = loop.revindex0 %}{% endif %}
{%- endfor %}
{% if tools is not none %}
    {{ tools | tojson }} {{ tools[0] | tojson(indent=2, sort_keys=true) }}
    {{ tools | tojson(separators=(',', ':'), ensure_ascii=true) }} {{ tools[0].get('none') }} {{ true }}
    {{ strftime_now('%d %b %Y') | length }} {{ tools[0].items() | map('first') | join('+') }}
{% endif %}
{% for message in messages %}
    {% if not message.content %}{% continue %}{% endif %}
    {% set content = message.content.split('</think>')[-1].lstrip('\\n') %}
<|im_start|>{{ message.role.title() }}{{ '*' if loop.index0 == state.last }}
    {%- generation %} {{ content | trim }}{% endgeneration %}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}<|im_start|>{% if enable_thinking is defined %}<think>{% endif %}{% endif %}
"""


def byte_level(kind, **options):
    merges = [("t", "h"), ("th", "e"), ("Ġ", "c"), ("a", "t"), ("Ġc", "at"), ("Ġ", "Ġ"), ("1", "2"), ("i", "n")]
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges), "<|endoftext|>"]
    return kind({token: number for number, token in enumerate(tokens)}, merges, **options)


def pieces():
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("a", "t")]
    letters = [*"▁theca", *map("".join, merges)]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *letters]
    return hf.LlamaTokenizer({token: number for number, token in enumerate(tokens)}, merges, add_bos_token=True)


def adding(tokenizer, template, token):
    """With a `template` that puts a special token around each text."""
    special = [(token, tokenizer.convert_tokens_to_ids(token))]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=special)
    return tokenizer


def save(name, kind, tokenizer, dtype=torch.float32, **settings):
    """Every weight is large and random, so that none can be left out or misplaced unnoticed."""
    special = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    # Published tables have rows that no token uses.
    model = kind(kind.config_class(vocab_size=len(tokenizer) + 3, **special, **settings))
    for path, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and path.endswith("weight")
        torch.nn.init.normal_(parameter, float(is_gain), 0.15 if path.endswith("bias") else 0.5)
    model.to(dtype).save_pretrained(FIXTURES / name)
    tokenizer.save_pretrained(FIXTURES / name)
    return FIXTURES / name


def write(path, value):
    path.parent.mkdir(exist_ok=True)
    rounded = json.loads(json.dumps(value), parse_float=lambda digits: float(f"{float(digits):.7g}"))
    path.write_text(json.dumps(rounded, ensure_ascii=False, separators=(",", ":")) + "\n")


def change(path, **settings):
    write(path, {**json.loads(path.read_text()), **settings})


def change_weights(folder, convert):
    save_file(convert(load_file(folder / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})


@torch.no_grad()
def record(folder, long=0, **variables):
    """`long` asks for the logits after so many tokens too, and `variables` go to the chat template."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    answers = {"prompts": []}
    for text in PROMPTS:
        ids = tokenizer(text, return_tensors="pt").input_ids
        output = model(ids, labels=ids)
        new = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=NEW_TOKENS, do_sample=False)
        new = new[0, ids.shape[1] :].tolist()
        answer = {"text": text, "ids": ids[0].tolist(), "logits": output.logits[0, -1, ::4].tolist()}
        answer |= {"loss": output.loss.item(), "new_ids": new}
        answers["prompts"].append({**answer, "new_text": tokenizer.decode(new, skip_special_tokens=True)})
    if long:
        ids = torch.arange(long)[None] ** 2 % 251
        answers["long"] = {"length": long, "logits": model(ids).logits[0, -1, ::4].tolist()}
    if tokenizer.chat_template:
        ids = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
        text = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False, **variables)
        variables = {"messages": CHAT, "add_generation_prompt": True, **variables}
        answers["chat"] = {"ids": ids, "variables": variables, "text": text}
    write(folder / "answers.json", answers)


def gpt2():
    """As the first checkpoints are: without a prefix or tokenizer.json, and with each block's mask."""
    sizes = {"n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 48, "scale_attn_by_inverse_layer_idx": True}
    folder = save("gpt2", hf.GPT2LMHeadModel, byte_level(hf.GPT2Tokenizer), **sizes)
    masks = {f"h.{index}.attn.bias": torch.ones(1, 1, 4, 4).tril() for index in range(2)}
    change_weights(folder, lambda all: masks | {name.removeprefix("transformer."): all[name] for name in all})
    Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    for name in ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]:
        (folder / name).unlink()
    record(folder)


def llamas():
    """Llama 2, with a head of its own, and Llama 3, with a tied one and the older keys for its rotary positions."""
    tokenizer = pieces()
    folder = save("llama2", hf.LlamaForCausalLM, tokenizer, torch.float16, attention_bias=True, mlp_bias=True, **SIZES)
    change(
        folder / "tokenizer_config.json",
        chat_template=SHORT_TEMPLATE,
        eos_token={"__type": "AddedToken", "content": "</s>"},
    )
    change(folder / "config.json", rope_parameters={"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0})
    record(folder)

    backend = adding(byte_level(hf.GPT2Tokenizer), "<|endoftext|> $A", "<|endoftext|>").backend_tokenizer
    special = {"bos_token": "<|endoftext|>", "eos_token": "<|eot_id|>"}
    tokenizer = hf.TokenizersBackend(tokenizer_object=backend, chat_template=SHORT_TEMPLATE, **special)
    sizes = {**SIZES, "num_attention_heads": 1, "num_key_value_heads": 1, "max_position_embeddings": 4096}
    folder = save("llama3", hf.LlamaForCausalLM, tokenizer, torch.bfloat16, tie_word_embeddings=True, **sizes)
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    write(folder / "config.json", {**config, "rope_theta": 500.0, "rope_scaling": {"rope_type": "llama3", **scaling}})
    change(folder / "generation_config.json", repetition_penalty=1.5)
    record(folder, long=2100)


def qwens():
    tokenizer = byte_level(hf.Qwen2Tokenizer, eos_token="<|im_end|>", chat_template=FULL_TEMPLATE)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>"]})
    tokenizer.add_tokens(["<think>"])
    window = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
    folder = save("qwen2", hf.Qwen2ForCausalLM, tokenizer, torch.bfloat16, **window, **SIZES)
    # The second stop token is one that comes.
    record(folder)
    comes = json.loads((folder / "answers.json").read_text())["prompts"][0]["new_ids"][5]
    sampling = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8}
    change(folder / "generation_config.json", eos_token_id=[tokenizer.eos_token_id, comes], **sampling)
    record(folder, tools=TOOLS, enable_thinking=False)

    # Qwen3's checkpoints hold a copy of their tied head.
    sizes = {**SIZES, "head_dim": 6, "tie_word_embeddings": True}
    folder = save("qwen3", hf.Qwen3ForCausalLM, byte_level(hf.Qwen2Tokenizer), torch.bfloat16, **sizes)
    change_weights(folder, lambda all: {**all, "lm_head.weight": all["model.embed_tokens.weight"].clone()})
    record(folder)

    tokenizer = adding(byte_level(hf.Qwen2Tokenizer, padding_side="left"), "$A <|endoftext|>", "<|endoftext|>")
    folder = save("qwen3-embedding", hf.Qwen3Model, tokenizer, torch.bfloat16, **sizes)
    change(folder / "config.json", architectures=["Qwen3ForCausalLM"])
    steps = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    listed = [{"name": path, "path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in steps]
    write(folder / "modules.json", [{**module, "name": str(index)} for index, module in enumerate(listed)])
    pooling = {"word_embedding_dimension": 8, "pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}
    write(folder / "1_Pooling/config.json", pooling)
    records = [{"text": text} for text in [*PROMPTS, ""]]
    answers = judge.embed(str(folder), records)
    write(folder / "answers.json", [{**given, **answer} for given, answer in zip(records, answers)])


if __name__ == "__main__":
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir(parents=True)
    gpt2()
    llamas()
    qwens()
    for path in FIXTURES.rglob("*.json"):
        write(path, json.loads(path.read_text()))
