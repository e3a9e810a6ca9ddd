#!/bin/sh
# Checks sinew on this machine's GPU, and writes a report. `check --help` lists the options.
set -eu
kit=$(dirname "$0")
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
trap 'exit 130' INT TERM

if command -v xz >/dev/null; then
  tar -xJf "$kit/kit.tar.xz" -C "$unpacked"
elif command -v python3 >/dev/null; then
  python3 -W ignore -m tarfile -e "$kit/kit.tar.xz" "$unpacked"
else
  echo "error: unpacking the kit needs xz or python3" >&2
  exit 1
fi

# NVIDIA's packages from PyPI, which torch and JAX bring, are not on the library path by themselves.
packaged=$(python3 -c 'import glob, nvidia
print(":".join(lib for root in nvidia.__path__ for lib in sorted(glob.glob(root + "/*/lib"))))' 2>/dev/null || true)
if [ -n "$packaged" ]; then
  export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$packaged"
fi
export PATH="$PATH:/usr/local/cuda/bin"

"$unpacked/xtask" gpu-check "$@"
