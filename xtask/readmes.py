"""Writes each published library's README.md from the front page in its `src/lib.rs`.

    python xtask/readmes.py

Run it after changing a front page. `xtask/packages.py` fails if a readme is out of date.
"""

import json
import re
import subprocess
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOOTER = """
This crate is part of sinew, a neural-network library. [`sinew-registry`](https://docs.rs/sinew-registry) has all of
it in one dependency. The licence is MIT or Apache-2.0, at your option.
"""
# `sinew-registry` doesn't include these.
APART = {"sinew-data", "sinew-hub", "sinew-tasks"}
FOOTER_APART = """
This crate is part of sinew, a neural-network library. The licence is MIT or Apache-2.0, at your option.
"""


def published():
    """The folder of each published package, by name."""
    command = ["cargo", "metadata", "--format-version", "1", "--no-deps"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    return {it["name"]: Path(it["manifest_path"]).parent for it in packages if it["publish"] != []}


def libraries():
    return {name: folder for name, folder in published().items() if (folder / "src/lib.rs").exists()}


def program(example):
    """A doctest as a whole program."""
    code = re.sub(r"(?m)^#( |$)", "", example)
    if "fn main(" not in code:
        imports, body = re.fullmatch(r"((?:use [^;]*;\s*)*)(.*?)(?:Ok::<.*>\(\(\)\)\n)?", code, re.S).groups()
        code = f"{imports}fn main() -> Result<(), Box<dyn std::error::Error>> {{\n{body}Ok(())\n}}\n"
    return subprocess.check_output(["rustfmt", "--edition", "2024"], input=code, text=True, cwd=ROOT)


def readme(name, folder):
    lines = takewhile(lambda line: line.startswith("//!"), (folder / "src/lib.rs").read_text().splitlines())
    page, text = "".join(line[4:] + "\n" for line in lines), f"# {name}\n\n"
    for prose, language, code in re.findall(r"(.*?)(?:```(\w*)\n(.*?)```\n|\Z)", page, re.S):
        # Only rustdoc can follow a link to an item.
        prose = re.sub(r"(?m)^\[[^]]+\]: (?!http).*\n", "", prose)
        prose = re.sub(r"\[([^]]+)\]\((?!http)[^)]*\)", r"\1", prose)
        prose = re.sub(r"\[(`[^`]+`)\](?!\()", r"\1", prose)
        text += re.sub(r"(?m)^#", "##", prose)
        if code and language in ("", "rust", "no_run"):
            text += f"```rust\n{program(code)}```\n"
        elif code:
            text += f"```{language}\n{code}```\n"
    credit = "`data/CREDIT.txt` has the source and licence of its data.\n" if (folder / "data").exists() else ""
    return text + (FOOTER_APART if name in APART else FOOTER) + credit


if __name__ == "__main__":
    for name, folder in libraries().items():
        (folder / "README.md").write_text(readme(name, folder))
