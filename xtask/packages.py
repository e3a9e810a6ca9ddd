"""Makes the packages, and uses them from outside the checkout as a new user would.

    python xtask/packages.py [--unoptimised]
    python xtask/packages.py --figures [CRATE]...

Outside projects resolve their dependencies afresh, which needs the network. The install from git takes the last commit.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from pathlib import Path

from readmes import ROOT, libraries, published, readme

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
ALONE = [["sinew-vision"], ["sinew-quant"], ["sinew-losses"], ["sinew-hub"], ["sinew-autodiff", "sinew-ops-cpu"]]
KERNELS = ["sinew-ops-cpu", "sinew-losses", "sinew-vision", "sinew-quant", "sinew-train"]
TOO_MANY_FOR_VISION = 35
START = time.monotonic()


def step(text):
    print(f"== {text} (at {time.monotonic() - START:.0f} s)", file=sys.stderr, flush=True)


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE)
    require(done.returncode == 0, f"`{' '.join(map(str, command))}` failed")
    return done.stdout


def require(holds, problem):
    if not holds:
        sys.exit(f"error: {problem}")


def unpack(outside):
    """Unpacks the packages in `outside`, where they then stand in for the published ones."""
    # Cargo would only check that each package compiles, which installing the command from them shows too.
    packages = [f"--package={name}" for name in published()]
    run(ROOT, "cargo", "package", *packages, "--quiet", "--locked", "--allow-dirty", "--no-verify")
    patches = "[patch.crates-io]\n"
    for name in published():
        with tarfile.open(outside / f"target/package/{name}-{VERSION}.crate") as archive:
            archive.extractall(outside, filter="data")
        if name != "sinew":
            patches += f'{name}.path = "{name}-{VERSION}"\n'
    (outside / ".cargo").mkdir()
    (outside / ".cargo/config.toml").write_text(patches)


def check_contents(outside):
    for name, folder in published().items():
        package = outside / f"{name}-{VERSION}"
        manifest = tomllib.loads((package / "Cargo.toml").read_text())["package"]
        for key in ("description", "license", "readme", "documentation", "keywords", "categories", "rust-version"):
            require(manifest.get(key), f"{name} has no {key}")
        # A checkout without symbolic links has their paths here instead.
        for licence in ("LICENSE-MIT", "LICENSE-APACHE"):
            require((package / licence).read_bytes() == (ROOT / licence).read_bytes(), f"{name} lacks {licence}")
        for data in package.glob("**/data"):
            require(data.parent.name == "src" or (data / "CREDIT.txt").exists(), f"{data} has no CREDIT.txt")
        kilobytes = (outside / f"target/package/{package.name}.crate").stat().st_size // 1000
        print(f"{name}: {kilobytes} kB", file=sys.stderr)
        require(kilobytes < 1000, f"{folder} packs a large file")


def project(outside, dependencies, main):
    """A program that depends on nothing else, and the names of all the crates that it needs."""
    folder = outside / f"uses-{dependencies[0]}"
    (folder / "src").mkdir(parents=True)
    (folder / "src/main.rs").write_text(main)
    listed = "".join(f'{name} = "{VERSION}"\n' for name in dependencies)
    (folder / "Cargo.toml").write_text(
        f'[package]\nname = "{folder.name}"\nedition = "2024"\n[dependencies]\n{listed}[profile.dev.package]\n'
    )
    tree = run(folder, "cargo", "tree", "--quiet", "--edges", "normal,build", "--prefix", "none")
    crates = [name for name, _ in {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}]
    if dependencies == ["sinew-vision"]:
        require(len(crates) < TOO_MANY_FOR_VISION, f"sinew-vision needs {len(crates)} crates")
    return folder, crates


def optimise_kernels(folder, crates):
    """Adds the profile that the README recommends."""
    with (folder / "Cargo.toml").open("a") as manifest:
        manifest.writelines(f"{name} = {{ opt-level = 3, debug = false }}\n" for name in KERNELS if name in crates)


def use_alone(outside, dependencies, unoptimised):
    step(f"The readme's example, with only {' and '.join(dependencies)}")
    text = (outside / f"{dependencies[0]}-{VERSION}/README.md").read_text()
    example = re.search(r"```rust\n(.*?)```", text, re.S)[1]
    require("assert" in example, f"the first example of {dependencies[0]} checks nothing")
    folder, crates = project(outside, dependencies, example)
    if not unoptimised:
        optimise_kernels(folder, crates)
    run(folder, "cargo", "run", "--quiet")


def install_and_train(outside, name, source, unoptimised):
    step(f"The command, installed from {name}")
    root, empty = outside / f"{name}-root", outside / f"{name}-desk"
    options = ["--debug"] if unoptimised else []
    if unoptimised and name == "git":
        options += [f"--config=profile.dev.package.{kernels}.opt-level=0" for kernels in KERNELS]
    run(outside, "cargo", "install", "--quiet", "--root", root, *source, *options)
    empty.mkdir()
    sinew = root / "bin/sinew"
    run(empty, sinew, "init")
    run(empty, sinew, "train", "digits.cfg", *(["--set", "training.epochs=4"] if unoptimised else []))
    accuracy = json.loads(run(empty, sinew, "eval", "models/digits", "data/digits.csv.gz", "--json"))["accuracy"]
    require(accuracy > (0.85 if unoptimised else 0.97), f"the accuracy is only {accuracy}")
    for shell in ("bash", "zsh", "fish", "elvish", "powershell"):
        require("quantize" in run(empty, sinew, "completions", shell), f"the completions for {shell} lack a command")
    step(f"Its accuracy on the digits is {accuracy:.3f}")


def check(outside, unoptimised):
    for name, folder in libraries().items():
        require((folder / "README.md").read_text() == readme(name, folder), f"run xtask/readmes.py: {name} changed")
    # With one profile throughout, the projects and the command share what they compile.
    os.environ["CARGO_PROFILE_DEV_DEBUG"] = "false"
    step("Packaging")
    unpack(outside)
    check_contents(outside)
    for dependencies in ALONE:
        use_alone(outside, dependencies, unoptimised)
    install_and_train(outside, "packages", ["--path", f"sinew-{VERSION}"], unoptimised)
    # These are the same sources again, so optimising them would show nothing new.
    install_and_train(outside, "git", ["--git", ROOT.as_uri(), "sinew"], unoptimised=True)


def clean_build(outside, folder, *options):
    shutil.rmtree(outside / "target")
    start = time.monotonic()
    run(folder, "cargo", "build", "--quiet", "--frozen", *options)
    return f"{time.monotonic() - start:.0f} s"


def figures(outside, names):
    unpack(outside)
    print("| Crate | Crates in all | Clean debug build |\n|---|---|---|")
    for name in names or libraries():
        folder, crates = project(outside, [name], "fn main() {}\n")
        optimise_kernels(folder, crates)
        seconds = clean_build(outside, folder)
        if name == "sinew-vision":
            seconds += f" (release: {clean_build(outside, folder, '--release')})"
        print(f"| `{name}` | {len(crates)} | {seconds} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--unoptimised", action="store_true", help="build without optimising, and train briefly")
    parser.add_argument("--figures", nargs="*", metavar="CRATE", help="instead, count and time each library's build")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        outside = Path(temporary)
        # Cargo never builds a published dependency incrementally, but it would these stand-ins.
        os.environ.update(CARGO_TARGET_DIR=str(outside / "target"), CARGO_INCREMENTAL="0")
        if arguments.figures is None:
            check(outside, arguments.unoptimised)
        else:
            figures(outside, arguments.figures)
    step("Done")


if __name__ == "__main__":
    main()
