"""The run of examples/text.cfg on the genres, in PyTorch. It prints each epoch's accuracy, and the whole time."""

import csv
import gzip
import time

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup
from work import ENCODER, REAL, folder

EPOCHS, BATCH = 2, 32


def read(part):
    with gzip.open(REAL / f"genres/{part}.csv.gz", "rt", newline="") as file:
        return list(csv.DictReader(file))


def main():
    start = time.perf_counter()
    torch.manual_seed(0)
    train, dev = read("train"), read("dev")
    labels = sorted({row["label"] for row in train})
    tokenizer = AutoTokenizer.from_pretrained(folder(ENCODER))
    model = AutoModelForSequenceClassification.from_pretrained(folder(ENCODER), num_labels=len(labels))

    def batches(rows):
        for first in range(0, len(rows), BATCH):
            batch = rows[first : first + BATCH]
            inputs = tokenizer([row["text"] for row in batch], padding=True, truncation=True, return_tensors="pt")
            yield inputs, torch.tensor([labels.index(row["label"]) for row in batch])

    steps = EPOCHS * -(-len(train) // BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1.5e-4, weight_decay=0.01)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for epoch in range(EPOCHS):
        model.train()
        for inputs, truths in batches([train[at] for at in torch.randperm(len(train))]):
            model(**inputs, labels=truths).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        model.eval()
        with torch.inference_mode():
            right = sum((model(**inputs).logits.argmax(1) == truths).sum().item() for inputs, truths in batches(dev))
        print(f"epoch {epoch + 1}: {right / len(dev):.2%}")
    print(f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
