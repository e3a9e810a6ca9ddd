"""Trains a small transformer for ten steps with PyTorch's optimizers, for `train/tests/train/pytorch.rs` to repeat.

    python xtask/optimizer_fixtures.py

The fixture holds the batches, the first weights, and each optimizer's last weights and losses.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from transformers import get_cosine_schedule_with_warmup

FIXTURE = Path(__file__).parent.parent / "train/tests/fixtures/pytorch.safetensors"
STEPS, BATCH, TIME, WORDS, WIDTH, HEADS = 10, 3, 5, 7, 8, 2
MAX_GRAD_NORM = 1.0

OPTIMIZERS = {
    "adamw": (torch.optim.AdamW, {"lr": 0.01, "weight_decay": 0.1}),
    "momentum": (torch.optim.SGD, {"lr": 0.1, "weight_decay": 0.1, "momentum": 0.9, "dampening": 0.2}),
    "nesterov": (torch.optim.SGD, {"lr": 0.1, "weight_decay": 0.1, "momentum": 0.9, "nesterov": True}),
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        # A bias of the keys would get only rounding errors for a gradient, which Adam magnifies.
        maps = {name: nn.Linear(WIDTH, WIDTH, bias=False) for name in ("query", "key", "value", "output")}
        self.attention = nn.ModuleDict(maps)
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.ModuleDict({"up": nn.Linear(WIDTH, 2 * WIDTH), "down": nn.Linear(2 * WIDTH, WIDTH)})
        self.mlp_norm = nn.LayerNorm(WIDTH)

    def forward(self, x):
        normal = self.attention_norm(x)
        parts = [self.attention[name](normal) for name in ("query", "key", "value")]
        heads = [part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attention.output(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.down(functional.gelu(self.mlp.up(self.mlp_norm(x))))


def transformer():
    torch.manual_seed(0)
    model = nn.Sequential()
    model.add_module("embed", nn.Embedding(WORDS, WIDTH))
    model.add_module("first", Block())
    model.add_module("second", Block())
    model.add_module("head", nn.Linear(WIDTH, WORDS))
    return model


def sinew_name(name):
    weight = "E" if name.startswith("embed") else "G" if "norm" in name else "W"
    return name.replace("weight", weight).replace("bias", "b")


def weights(model, prefix):
    return {f"{prefix}/{sinew_name(name)}": value.detach().clone() for name, value in model.named_parameters()}


def groups(model, rate):
    """The head has three times the rate and the embedding half of it. Vectors have no decay."""
    for name, value in model.named_parameters():
        scale = {"head": 3.0, "embed": 0.5}.get(name.split(".")[0], 1.0)
        yield {"params": [value], "lr": rate * scale} | ({"weight_decay": 0.0} if value.dim() == 1 else {})


def train(name, texts):
    model = transformer()
    kind, settings = OPTIMIZERS[name]
    optimizer = kind(groups(model, settings["lr"]), **settings)
    schedule = get_cosine_schedule_with_warmup(optimizer, 2, STEPS)
    losses, norms = [], []
    for text in texts:
        loss = functional.cross_entropy(model(text[:, :-1]).transpose(1, 2), text[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM))
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    assert min(norms) < MAX_GRAD_NORM < max(norms), f"some steps should be clipped, and some not: {norms}"
    return weights(model, name) | {f"losses/{name}": torch.stack(losses)}


if __name__ == "__main__":
    texts = torch.randint(WORDS, (STEPS, BATCH, TIME + 1), generator=torch.Generator().manual_seed(1))
    tensors = {"texts": texts} | weights(transformer(), "start")
    for name in OPTIMIZERS:
        tensors |= train(name, texts)
    save_file(tensors, FIXTURE)
