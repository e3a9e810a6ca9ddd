"""What transformers and sentence-transformers answer, under the keys of `sinew predict --json`.

An input is a record with a `text` and maybe a `text_pair`, or with the path of an `image`.
"""

import warnings

import torch
import transformers
from PIL import Image
from sentence_transformers import CrossEncoder, SentenceTransformer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", "Tokenizer does not support real words")

F32 = {"dtype": torch.float32}


def texts_of(record):
    return [record[key] for key in ["text", "text_pair"] if key in record]


def encode(tokenizer, record, **options):
    """As a batch of one, since otherwise an empty second text would count as none."""
    return tokenizer(*([text] for text in texts_of(record)), **options)


def with_tokens(answers, records, tokenizer):
    """Adds the ids that the model read, and says where a text was cut."""
    for answer, record in zip(answers, records):
        answer["ids"] = encode(tokenizer, record, truncation=True)["input_ids"][0]
        if len(encode(tokenizer, record, truncation=False)["input_ids"][0]) > len(answer["ids"]):
            answer["truncated"] = True
    return answers


def embed(model, records, prompt_name=None):
    encoder = SentenceTransformer(model, device="cpu", model_kwargs=F32)
    vectors = encoder.encode([record["text"] for record in records], prompt_name=prompt_name, batch_size=8)
    prompt = encoder.prompts.get(prompt_name or encoder.default_prompt_name) or ""
    prompted = [{"text": prompt + record["text"]} for record in records]
    return with_tokens([{"embedding": vector.tolist()} for vector in vectors], prompted, encoder.tokenizer)


def rerank(model, records):
    encoder = CrossEncoder(model, device="cpu", model_kwargs=F32)
    activation_fn = encoder.activation_fn
    logits = encoder.predict([texts_of(record) for record in records], activation_fn=torch.nn.Identity(), batch_size=8)
    scores = activation_fn(torch.tensor(logits))
    answers = [{"score": score, "logits": [logit]} for score, logit in zip(scores.tolist(), logits.tolist())]
    return with_tokens(answers, records, encoder.tokenizer)


@torch.no_grad()
def classify(model, records):
    pipeline = transformers.pipeline("text-classification", model, device="cpu", **F32)
    answers = []
    for record in records:
        logits = pipeline.model(**encode(pipeline.tokenizer, record, truncation=True, return_tensors="pt")).logits
        best = pipeline.postprocess({"logits": logits})
        answers.append({"label": best["label"], "probability": best["score"], "logits": logits[0].tolist()})
    return with_tokens(answers, records, pipeline.tokenizer)


def find_entities(model, records):
    pipeline = transformers.pipeline("token-classification", model, aggregation_strategy="first", device="cpu", **F32)

    def spell(found, text):
        start, end = found["start"], found["end"]
        score = float(found["score"])
        return {"label": found["entity_group"], "text": text[start:end], "start": start, "end": end, "score": score}

    texts = [record["text"] for record in records]
    answers = [{"entities": [spell(found, text) for found in pipeline(text)]} for text in texts]
    return with_tokens(answers, records, pipeline.tokenizer)


@torch.no_grad()
def outputs_for_images(loader, model, records):
    network, processor = loader.from_pretrained(model, **F32), transformers.AutoImageProcessor.from_pretrained(model)
    return [network(**processor(Image.open(record["image"]).convert("RGB"), return_tensors="pt")) for record in records]


def classify_images(model, records):
    labels = transformers.AutoConfig.from_pretrained(model).id2label
    outputs = outputs_for_images(transformers.AutoModelForImageClassification, model, records)
    return [{"label": labels[int(output.logits.argmax())], "logits": output.logits[0].tolist()} for output in outputs]


def embed_images(model, records):
    outputs = outputs_for_images(transformers.AutoModel, model, records)
    return [{"embedding": output.last_hidden_state[0, 0].tolist()} for output in outputs]
