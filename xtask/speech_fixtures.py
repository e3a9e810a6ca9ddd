"""Makes the tests' tiny recordings, and tiny random Whisper checkpoints with Python's answers.

    python xtask/speech_fixtures.py

The script needs the packages of .ci/requirements.txt.
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import tokenizers
import torch
import transformers

ROOT = Path(__file__).parent.parent
RECORDINGS = ROOT / "data/tests/audio"
CHECKPOINTS = ROOT / "models/transformers/tests/speech"
RATE = 16_000
HOP = 160
TEXT = [*"abcdefghijklmnopqrstuvwxyz", "Ġ", "Ġthe"]
SPECIAL = "endoftext startoftranscript en fr de translate transcribe startofprev nospeech notimestamps".split()
IDS = {name: len(TEXT) + index for index, name in enumerate(SPECIAL)}
# A window is one second, which is 50 positions.
TIMES = 51


def warble(count: int) -> np.ndarray:
    """A rising tone in bursts, which the tests compute too."""
    time = np.arange(count) / RATE
    return (0.5 * np.sin(9 * time + 1) ** 8 * np.sin(2000 * time * (1 + time) + 1)).astype(np.float32)


def write_json(path: Path, value) -> None:
    path.write_text(json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n", encoding="utf-8")


def recordings() -> None:
    RECORDINGS.mkdir(exist_ok=True)
    # The mean of the two channels is half a second of 440 Hz, with an amplitude of 0.4.
    for name, rate in [("tone.flac", 8000), ("tone.mp3", 44_100), ("tone.ogg", 48_000)]:
        tone = np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)
        soundfile.write(RECORDINGS / name, np.stack([0.6 * tone, 0.2 * tone], axis=1), rate)
    answers = []
    for bins, count in [(80, 500), (128, 960)]:
        extractor = transformers.WhisperFeatureExtractor(feature_size=bins)
        features = extractor(warble(count), sampling_rate=RATE, max_length=6 * HOP).input_features[0]
        answers.append({"bins": bins, "samples": count, "features": [round(float(x), 5) for x in features.flat]})
    write_json(RECORDINGS / "spectrograms.json", answers)


def tokenizer() -> tokenizers.Tokenizer:
    result = tokenizers.Tokenizer(tokenizers.models.BPE({token: id for id, token in enumerate(TEXT)}, []))
    result.decoder = tokenizers.decoders.ByteLevel()
    result.add_special_tokens([f"<|{name}|>" for name in SPECIAL])
    result.add_tokens([f"<|{0.02 * index:.2f}|>" for index in range(TIMES)])
    return result


def random_model(bins: int, is_multilingual: bool, seed: int):
    end = IDS["endoftext"]
    tokens = {
        "decoder_start_token_id": IDS["startoftranscript"],
        "eos_token_id": end,
        "bos_token_id": end,
        "pad_token_id": end,
    }
    config = transformers.WhisperConfig(
        vocab_size=len(TEXT) + len(SPECIAL) + TIMES,
        num_mel_bins=bins,
        d_model=8,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=1,
        decoder_attention_heads=2,
        encoder_ffn_dim=12,
        decoder_ffn_dim=16,
        max_source_positions=TIMES - 1,
        max_target_positions=16,
        tie_word_embeddings=is_multilingual,
        begin_suppress_tokens=None,
        **tokens,
    )
    torch.manual_seed(seed)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    for name, parameter in model.named_parameters():
        spread = 0.1 if "conv1" in name or "bias" in name or "norm" in name else 0.7
        torch.nn.init.normal_(parameter, float("norm.weight" in name), spread)
    if is_multilingual:
        tokens["lang_to_id"] = {f"<|{code}|>": IDS[code] for code in ["en", "fr", "de"]}
        tokens["task_to_id"] = {task: IDS[task] for task in ["translate", "transcribe"]}
        tokens["forced_decoder_ids"] = [[1, None], [2, IDS["transcribe"]]]
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=is_multilingual,
        no_timestamps_token_id=IDS["notimestamps"],
        max_initial_timestamp_index=5,
        max_length=16,
        suppress_tokens=[0, 4, 8, *range(end + 1, IDS["notimestamps"])],
        begin_suppress_tokens=[*range(10, 20), end],
        **tokens,
    )
    return model


def spell(ids) -> str:
    return "".join(TEXT[id] for id in ids if id < len(TEXT)).replace("Ġ", " ").strip()


def answer(model, extractor, count: int, language: str | None, has_times: bool) -> dict:
    samples = warble(count)

    def window(frame: int) -> torch.Tensor:
        return extractor(samples[frame * HOP :], sampling_rate=RATE, return_tensors="pt").input_features

    result = {"samples": count, "asked": language, "timestamps": has_times, "language": "en"}
    options = {}
    if model.generation_config.is_multilingual:
        result["language"] = language or SPECIAL[model.detect_language(window(0)).item() - len(TEXT)]
        options["language"] = result["language"]
    if not has_times:
        return result | {"text": spell(model.generate(window(0), force_unique_generate_call=True, **options)[0])}
    # Each window's spectrogram comes from its own samples, since a stream's loudest part is not known in advance.
    model._get_input_segment = lambda seek, **_: window(int(seek[0]))
    frames = torch.zeros(1, extractor.feature_size, count // HOP)
    output = model.generate(frames, return_timestamps=True, return_segments=True, **options)
    del model._get_input_segment
    segments = [
        {"start": round(float(part["start"]), 2), "end": round(float(part["end"]), 2), "text": spell(part["tokens"])}
        for part in output["segments"][0]
    ]
    return result | {"text": spell(output["sequences"][0]), "segments": [part for part in segments if part["text"]]}


@torch.no_grad()
def checkpoint(name: str, bins: int, is_multilingual: bool, seed: int) -> None:
    folder = CHECKPOINTS / name
    model = random_model(bins, is_multilingual, seed)
    extractor = transformers.WhisperFeatureExtractor(feature_size=bins, chunk_length=1)
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    tokenizer().save(str(folder / "tokenizer.json"), pretty=False)
    for path in folder.glob("*config.json"):
        write_json(path, json.loads(path.read_text()))

    ids = [IDS["startoftranscript"], 3, 27, 40, 9]
    features = extractor(warble(9000), sampling_rate=RATE, return_tensors="pt").input_features
    logits = model(features, decoder_input_ids=torch.tensor([ids])).logits[0, -1]
    asked = "de" if is_multilingual else "en"
    cases = [(9000, None, False), (16_000, asked, False), (12_800, asked, True), (56_000, None, True)]
    transcripts = [answer(model, extractor, *case) for case in cases]
    write_json(folder / "answers.json", {"ids": ids, "logits": logits.tolist(), "transcripts": transcripts})


if __name__ == "__main__":
    recordings()
    checkpoint("multilingual", 80, True, 8)
    checkpoint("english", 128, False, 8)
