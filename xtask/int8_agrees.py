"""Checks that `sinew quantize` keeps the answers of ResNet-18.

    python xtask/int8_agrees.py target/release/sinew PHOTOS

PHOTOS is a folder of PNG and JPEG files of at least 224 x 224 pixels. The model is calibrated on a 4 x 4 grid of
unscaled crops of each, and scored on an 8 x 8 grid. The script needs what timm_agrees.py needs.
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from real_data import expect
from timm_agrees import predict, without_resizing

SIDE = 224


def grid(photos: Path, count: int, folder: Path) -> list[Path]:
    folder.mkdir()
    for path in sorted({*photos.glob("*.png"), *photos.glob("*.jpg")} - {*photos.glob("*.crop.png")}):
        image = Image.open(path).convert("RGB")
        starts = ([(side - SIDE) * i // (count - 1) for i in range(count)] for side in image.size)
        for index, (x, y) in enumerate(itertools.product(*starts)):
            image.crop((x, y, x + SIDE, y + SIDE)).save(folder / f"{path.name}.{index}.png")
    return sorted(folder.iterdir())


def checks(sinew: str, photos: Path, scratch: Path) -> Iterator[bool]:
    model, int8 = without_resizing("timm/resnet18.a1_in1k", scratch / "f32"), scratch / "int8"
    grid(photos, 4, scratch / "calibration")
    subprocess.run([sinew, "quantize", model, "--calibrate", scratch / "calibration", "--output", int8], check=True)
    crops = grid(photos, 8, scratch / "crops")
    want, got = (predict(sinew, folder, crops) for folder in (model, int8))

    same = np.sum(want.argmax(1) == got.argmax(1))
    yield expect(same >= 0.9 * len(crops), f"the same top class on {same} of {len(crops)} crops, at least 90%")
    want, got = (logits - logits.mean(1, keepdims=True) for logits in (want, got))
    cosines = np.sum(want * got, 1) / np.linalg.norm(want, axis=1) / np.linalg.norm(got, axis=1)
    mean, worst = cosines.mean(), cosines.min()
    yield expect(mean >= 0.97, f"a mean centred cosine of {mean:.4f} (worst {worst:.4f}), at least 0.97")
    before, after = ((folder / "model.safetensors").stat().st_size / 1e6 for folder in (model, int8))
    yield expect(after <= 0.26 * before, f"{before:.1f} MB became {after:.1f} MB, at most 26%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(checks(sys.argv[1], Path(sys.argv[2]), Path(scratch)))))
