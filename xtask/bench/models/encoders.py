"""Text to unit vectors, tokenizing included; a vision transformer; a fine-tuning step."""

from functools import partial

import numpy as np
import torch
from engines import compiled, session
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForImageClassification, AutoModelForSequenceClassification
from work import ENCODER, VISION, cached, folder, leave_for_rust, sentences, texts

BATCH = 16  # Sorted by length, small batches waste the least on padding.


def tokenizer():
    result = Tokenizer.from_file(str(folder(ENCODER) / "tokenizer.json"))
    result.no_padding()
    result.enable_truncation(256)
    return result


def padded(rows):
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
    return ids, (ids != 0).astype(np.int64)


def embed(forward, words, lines):
    rows = [encoding.ids for encoding in words.encode_batch(lines)]
    order, vectors = np.argsort([len(row) for row in rows]), np.empty((len(rows), 384), np.float32)
    for start in range(0, len(rows), BATCH):
        part = order[start : start + BATCH]
        ids, mask = padded([rows[index] for index in part])
        vectors[part] = (mask[:, None, :].astype(np.float32) @ forward(ids, mask))[:, 0]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Hidden(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained(folder(ENCODER), attn_implementation="sdpa").eval()

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def torch_forward():
    model = Hidden()
    return torch.inference_mode()(lambda ids, mask: model(torch.from_numpy(ids), torch.from_numpy(mask)).numpy())


def embeddings(forward, suffix=""):
    """Workloads as (name, step, facts). The facts say how near the vectors are to PyTorch's."""
    words, lines = tokenizer(), texts()["embed_sentences"]
    cosines = (embed(forward, words, lines) * embed(torch_forward(), words, lines)).sum(1)
    facts = {"mean_cosine": round(float(cosines.mean()), 5), "worst_cosine": round(float(cosines.min()), 5)}
    for name, lines in texts().items():
        yield name + suffix, partial(embed, forward, words, lines), facts


def encoder_onnx():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def feed(ids, mask):
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def vit():
    return AutoModelForImageClassification.from_pretrained(folder(VISION)).eval()


def vit_onnx():
    x = (torch.randn(1, 3, 224, 224),)
    return cached("vit.onnx", lambda path: torch.onnx.export(vit(), x, path, dynamo=False, input_names=["x"]))


IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def with_torch():
    leave_for_rust()
    yield from embeddings(torch_forward())
    yield "vit", partial(torch.inference_mode()(vit()), torch.from_numpy(IMAGE)), {}

    model = AutoModelForSequenceClassification.from_pretrained(folder(ENCODER), num_labels=5).train()
    ids, mask = map(torch.from_numpy, padded([e.ids for e in tokenizer().encode_batch(sentences()[:2000:63])]))
    optimizer, labels = torch.optim.AdamW(model.parameters(), 2e-5, fused=True), torch.arange(len(ids)) % 5

    def step():
        model(input_ids=ids, attention_mask=mask, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    yield "finetune", step, {"tokens": int(mask.sum()), "padded": mask.numel()}


def with_onnxruntime():
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    def fuse(path):
        optimize_model(encoder_onnx(), "bert", 12, 384).save_model_to_file(str(path))

    def quantize(path):
        # Seven bits, or sums saturate on AVX2.
        options = {"per_channel": True, "reduce_range": True, "extra_options": {"DefaultTensorType": 1}}
        quantize_dynamic(fused, path, weight_type=QuantType.QInt8, **options)

    fused = cached("encoder.onnx", fuse)
    for path, suffix in [(fused, ""), (cached("encoder-int8.onnx", quantize), "_int8")]:
        run = session(path).run
        yield from embeddings(lambda ids, mask, run=run: run(None, feed(ids, mask))[0], suffix)
    yield "vit", partial(session(vit_onnx()).run, None, {"x": IMAGE}), {}


def with_openvino():
    import nncf
    import openvino as ov

    def quantize(path):
        samples = [feed(*padded([e.ids])) for e in tokenizer().encode_batch(sentences()[1000:1300])]
        path.mkdir()
        model = nncf.quantize(
            ov.convert_model(encoder_onnx()), nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER
        )
        ov.save_model(model, path / "model.xml", compress_to_fp16=False)

    for path, suffix in [(encoder_onnx(), ""), (cached("encoder-openvino", quantize) / "model.xml", "_int8")]:
        run = compiled(path)
        yield from embeddings(lambda ids, mask, run=run: run(feed(ids, mask))[0], suffix)
    yield "vit", partial(compiled(vit_onnx()), {"x": IMAGE}), {}
