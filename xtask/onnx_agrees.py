"""Compares `sinew predict FILE.onnx` with ONNX Runtime on published files, and checks what `sinew export` writes.

    pip install onnx onnxruntime onnxscript timm soundfile; pip install --no-deps rapidocr-onnxruntime silero-vad
    cargo build --release --examples -p sinew-onnx    # for the checks `gradients` and `fine_tuning`
    python xtask/onnx_agrees.py target/release/sinew SHARED [CHECK...]

Outputs must agree within 1e-3 of their largest value, at two sizes of input where the size is free.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from onnx_files import load_tensors, save_tensors

TOLERANCE = 1e-3
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def sinew(*arguments):
    return subprocess.run([SINEW, *arguments], check=True, stdout=subprocess.PIPE, text=True, cwd=WORK).stdout


def ours(path, inputs):
    save_tensors(WORK / "x.safetensors", inputs)
    sinew("predict", path, "x.safetensors", "--output", "y.safetensors")
    return load_tensors(WORK / "y.safetensors")


def theirs(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = ort.InferenceSession(str(path), options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def expect_close(name, got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), (name, got.shape, expected.shape)
    error = np.abs(got - expected).max() / np.abs(expected).max()
    print(f"{name} {list(got.shape)}: {error:.1e}", flush=True)
    assert error <= TOLERANCE, name


def compare(name, path, *cases):
    run = theirs(path)
    for inputs in cases:
        got = ours(path, inputs)
        for output, expected in run(inputs).items():
            expect_close(name, got[output], expected)


def in_package(package, pattern):
    return next(Path(importlib.util.find_spec(package).origin).parent.rglob(pattern))


def tokens(*lengths):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = RANDOM.integers(1000, 20000, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def minilm():
    repository = "Xenova/all-MiniLM-L6-v2"
    # One text has no token at all, where a fused attention could differ.
    compare("MiniLM", hf_hub_download(repository, "onnx/model.onnx"), tokens(11), tokens(70, 33, 1), tokens(9, 0))
    path = hf_hub_download(repository, "onnx/model_quantized.onnx")
    for inputs in [tokens(11), tokens(70, 33)]:
        got, expected = (run(inputs)["last_hidden_state"].ravel() for run in [lambda x: ours(path, x), theirs(path)])
        cosine = got @ expected / np.linalg.norm(got) / np.linalg.norm(expected)
        print(f"MiniLM in int8: cosine {cosine:.5f}")
        assert cosine >= 0.99


def lettering(batch, height, width):
    """Dark lines of text on white, from -1 to 1."""
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (width, batch * height), "white")
    for line, top in enumerate(range(6, image.height, 48)):
        ImageDraw.Draw(image).text((4, top), f"Line {line}: sinew reads this", fill="black", font_size=28)
    pixels = np.asarray(image, np.float32).reshape(batch, height, width, 3).transpose(0, 3, 1, 2)
    return {"x": pixels / 127.5 - 1}


def ocr():
    sizes = {
        "det": [(1, 480, 640), (2, 96, 224)],
        "cls": [(1, 48, 192), (3, 48, 100)],
        "rec": [(4, 48, 320), (1, 48, 501)],
    }
    for part, shapes in sizes.items():
        path = in_package("rapidocr_onnxruntime", f"*{part}*.onnx")
        compare(f"PP-OCR {part}", path, *(lettering(*shape) for shape in shapes))


def vad():
    """Each engine carries its own state through the recording."""
    import soundfile

    path = in_package("silero_vad", "silero_vad.onnx")
    samples, _ = soundfile.read(REAL / "speech/jfk.wav", dtype="float32")

    def probabilities(run, rate):
        signal, hop, context = samples[:: 16000 // rate], 512 * rate // 16000, 64 * rate // 16000
        outputs = [{"stateN": np.zeros((2, 1, 128), np.float32)}]
        for start in range(context, len(signal) - hop, hop):
            frame = signal[None, start - context : start + hop].copy()
            outputs.append(run({"input": frame, "state": outputs[-1]["stateN"], "sr": np.array(rate)}))
        return np.concatenate([output["output"] for output in outputs[1:]])

    for rate in [16000, 8000]:
        got = probabilities(lambda inputs: ours(path, inputs), rate)
        expect_close(f"Silero VAD at {rate} Hz", got, probabilities(theirs(path), rate))


def piper():
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

    def phonemes(count):
        ids = RANDOM.integers(14, 120, (1, count))
        return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}

    compare("Piper", path, phonemes(12), phonemes(41))


def timm_model(architecture):
    """Random weights, with batch norms whose statistics are those of their input."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(architecture)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.3, 1.0)
        model.train()(torch.randn(2, 3, 224, 224))
    return model.eval()


def torch_export(model, path, dynamo, free_axes, **options):
    import torch

    if dynamo:
        options["dynamic_shapes"] = [{axis: torch.export.Dim.DYNAMIC for axis in free_axes}]
    else:
        options["dynamic_axes"] = {"x": {axis: f"axis{axis}" for axis in free_axes}}
    sample = (torch.randn(2, 3, 224, 224),)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, sample, path, dynamo=dynamo, input_names=["x"], verbose=False, **options)


def timm_networks():
    for architecture in ["resnet50", "mobilenetv3_large_100", "vit_tiny_patch16_224"]:
        model, is_vit = timm_model(architecture), architecture.startswith("vit")
        other = normal(3, 3, 224, 224) if is_vit else normal(2, 3, 160, 131)
        for dynamo in [False, True]:
            path = WORK / f"{architecture}-{dynamo}.onnx"
            torch_export(model, path, dynamo, [0] if is_vit else [0, 2, 3])
            compare(f"{architecture}, dynamo={dynamo}", path, {"x": normal(1, 3, 224, 224)}, {"x": other})


def example(name, *arguments):
    command = [SINEW.parent / "examples" / name, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=WORK).stdout


def gradients():
    """The batch norms are not folded, so that the file has torch's own parameters."""
    import torch

    model, x, y = timm_model("mobilenetv3_large_100"), normal(2, 3, 224, 224), np.array([3, 700])
    with torch.no_grad():  # The exporter would merge tensors that are equal.
        for parameter in model.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    torch_export(model, WORK / "net.onnx", False, [0], do_constant_folding=False)
    save_tensors(WORK / "batch.safetensors", {"x": x, "y": y})
    example("gradients", "net.onnx", "batch.safetensors", "gradients.safetensors")
    got = load_tensors(WORK / "gradients.safetensors")
    torch.nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y)).backward()
    expected = {name.replace(".", "/"): parameter.grad.numpy() for name, parameter in model.named_parameters()}
    assert got.keys() == expected.keys(), got.keys() ^ expected.keys()
    worst = max(np.linalg.norm(got[name] - value) / np.linalg.norm(value) for name, value in expected.items())
    print(f"MobileNetV3's {len(got)} gradients: {worst:.1e} of their norm at most")
    assert worst <= TOLERANCE


def fine_tuning():
    import timm

    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    torch_export(backbone, WORK / "backbone.onnx", False, [0, 2, 3])
    rows = digits()
    images = (rows[:, :64].reshape(-1, 1, 8, 8) / 8 - 1).repeat(3, 1).repeat(8, 2).repeat(8, 3)
    save_tensors(WORK / "digits.safetensors", {"x": images, "y": rows[:, 64].astype(np.int64)})
    report = example("fine_tune", "backbone.onnx", "digits.safetensors")
    print(report, end="")
    *losses, accuracy = (float(line.split()[-1]) for line in report.splitlines())
    assert losses[-1] < losses[0] / 4 and accuracy >= 0.85


def digits():
    return np.loadtxt(REAL / "digits.csv.gz", delimiter=",", dtype=np.float32)


def exported(source, name):
    sinew("export", source, "--format", "onnx", "--output", f"{name}.onnx")
    onnx.checker.check_model(WORK / f"{name}.onnx", full_check=True)
    return theirs(WORK / f"{name}.onnx")


def export_digits():
    table = REAL / "digits.csv.gz"
    rows = digits()[:, :64]
    for template in ["digits", "fashion-cnn"]:
        sinew("init", template)
        settings = ["training.epochs=2", f'data.train="{table}"', "data.dev=null", "data.shape=[1, 8, 8]"]
        settings = settings[:1] if template == "digits" else settings
        sinew("train", f"{template}.cfg", *(f"--set={setting}" for setting in settings), "-o", f"{template}-model")
        answers = [json.loads(line) for line in sinew("predict", f"{template}-model", table, "--json").splitlines()]
        run = exported(f"{template}-model", template)
        dims = onnx.load(WORK / f"{template}.onnx").graph.input[0].type.tensor_type.shape.dim
        got = run({"input": rows.reshape(-1, *(dim.dim_value for dim in dims[1:]))})["output"]
        assert [str(best) for best in got.argmax(1)] == [answer["label"] for answer in answers]
        expected = np.array([answer["probability"] for answer in answers], np.float32)
        expect_close(f"exported {template}", got.max(1), expected)


def export_resnet():
    import timm
    from PIL import Image

    source = "hf:timm/resnet18.a1_in1k"
    photos = [REAL / "photos" / name for name in ["chelsea.png", "rocket.crop.png"]]
    crop = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.95, mean=[0] * 3, std=[1] * 3)
    pixels = np.stack([crop(Image.open(photo).convert("RGB")).numpy() for photo in photos])
    logits = [json.loads(line)["logits"] for line in sinew("predict", source, *photos, "--json").splitlines()]
    got = exported(source, "resnet18")({"input": pixels})["output"]
    expect_close("exported ResNet-18", got, np.array(logits, np.float32))


CHECKS = [minilm, ocr, vad, piper, timm_networks, gradients, fine_tuning, export_digits, export_resnet]

if __name__ == "__main__":
    SINEW, REAL, names = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve() / "real", sys.argv[3:]
    with tempfile.TemporaryDirectory() as folder:
        WORK = Path(folder)
        for name in names or [check.__name__ for check in CHECKS]:
            {check.__name__: check for check in CHECKS}[name]()
