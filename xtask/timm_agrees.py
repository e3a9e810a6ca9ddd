"""Compares `sinew predict` with timm itself, on pretrained ResNets and on pictures in the forms that people have.

    python xtask/timm_agrees.py target/release/sinew PHOTOS

PHOTOS is a folder of PNG and JPEG files. A `NAME.json` in it may hold logits that timm gave earlier, and
`NAME.crop.png` the exact input. It needs timm, and downloads two models into the Hugging Face cache.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import ExifTags, Image, ImageOps

MODELS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"]
# JPEG decoders may differ in their last bits. From the same pixels, only rounding does.
SAME_PIXELS, JPEG = 1e-3, 0.3


def predict(sinew: str, model: str | Path, images: list[Path]) -> np.ndarray:
    run = subprocess.run([sinew, "predict", model, *images, "--json"], stdout=subprocess.PIPE, check=True)
    return np.array([json.loads(line)["logits"] for line in run.stdout.splitlines()])


def other_forms(photo: Path, folder: Path) -> list[Path]:
    rgb = Image.open(photo).convert("RGB")
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    translucent = rgb.copy()
    translucent.putalpha(rgb.convert("L"))
    forms = {
        "grey.png": (rgb.convert("L"), {}),
        "grey16.png": (Image.fromarray(np.array(rgb.convert("L"), np.uint16) * 257), {}),
        "alpha.png": (translucent, {}),
        "palette.png": (rgb.quantize(), {}),
        "small.png": (rgb.resize((37, 61)), {}),
        "tall.png": (rgb.resize((400, 1000)), {}),
        "turned.png": (rgb.rotate(90, expand=True), {"exif": turned}),
        "turned.jpg": (rgb.rotate(90, expand=True), {"exif": turned, "quality": 95}),
        "grey.jpg": (rgb.convert("L"), {}),
        "cmyk.jpg": (rgb.convert("CMYK"), {"quality": 95}),
        "progressive.jpg": (rgb, {"progressive": True, "quality": 95}),
    }
    for name, (image, options) in forms.items():
        image.save(folder / name, **options)
    return [folder / name for name in forms]


def upright_rgb(path: Path) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":  # Pillow would clip it.
        image = Image.fromarray((np.array(image) // 257).astype(np.uint8))
    return image.convert("RGB")


def without_resizing(model: str, folder: Path) -> Path:
    """A local copy of the model that takes a crop as it is."""
    folder.mkdir()
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    config["pretrained_cfg"]["crop_pct"] = 1.0
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").symlink_to(hf_hub_download(model, "model.safetensors"))
    return folder


def differences(sinew: str, model: str, photos: Path, scratch: Path) -> Iterator[tuple[str, float, float]]:
    """The name, the largest difference in a logit, and its limit, for each comparison."""
    crops = sorted(photos.glob("*.crop.png"))
    images = sorted({*photos.glob("*.png"), *photos.glob("*.jpg")} - {*crops})
    images += other_forms(images[0], scratch)
    # sinew goes first, so that it does the downloading and timm reads its cache.
    ours = [*predict(sinew, f"hf:{model}", images)]
    if crops:
        ours += [*predict(sinew, without_resizing(model, scratch / "model"), crops)]
    network = timm.create_model(f"hf_hub:{model}", pretrained=True).eval()
    settings = timm.data.resolve_model_data_config(network)
    for path, logits in zip(images + crops, ours, strict=True):
        transform = timm.data.create_transform(**settings | ({"crop_pct": 1.0} if path in crops else {}))
        with torch.inference_mode():
            theirs = network(transform(upright_rgb(path))[None])[0].numpy()
        limit = JPEG if path.suffix == ".jpg" else SAME_PIXELS
        yield path.name, np.abs(logits - theirs).max(), limit
        record = path.with_name(path.name.split(".")[0] + ".json")
        if record.exists() and (recorded := json.loads(record.read_text()))["model"] == model:
            yield f"{path.name} (recorded)", np.abs(logits - recorded["logits"]).max(), limit


def main() -> None:
    sinew, photos = sys.argv[1:]
    agrees = True
    for model in MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            for name, difference, limit in differences(sinew, model, Path(photos), Path(scratch)):
                print(f"{model}  {name:28} {difference:9.2e}  {'ok' if difference <= limit else f'past {limit}'}")
                agrees &= bool(difference <= limit)
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
