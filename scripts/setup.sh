#!/bin/sh
# Builds .venv with the versions in constraints.txt, unless it is up to date.
# Usage: sh scripts/setup.sh [EXTRAS]. Set PYTHON to choose the interpreter.
set -eu
cd "$(dirname "$0")/.."
extras=${1:-}

supported='import sys; sys.exit(sys.version_info < (3, 14))'

# A virtual environment holds absolute paths, so it is rebuilt if the directory has moved.
if [ -f .venv/.home ]; then
  [ "$(cat .venv/.home)" = "$(pwd -P)" ] && .venv/bin/python -c "$supported" || rm -rf .venv
fi
stamp=".venv/.ready-$extras"
expected_checksum=$(cat pyproject.toml constraints.txt | cksum)
if [ "$(cat "$stamp" 2>/dev/null)" = "$expected_checksum" ]; then
  exit 0
fi

if [ ! -f .venv/.home ]; then
  for python in ${PYTHON:-python$(cat .python-version) python3 python3.15} ""; do
    if [ -z "$python" ]; then
      echo "error: slopelab needs Python 3.14 or later. Install it, or set PYTHON." >&2
      exit 1
    fi
    if "$python" -c "$supported" 2>/dev/null; then break; fi
  done
  # Debian ships Python without the part of venv that installs pip.
  "$python" -m venv .venv >/dev/null 2>&1 || "$python" -m venv --without-pip .venv
  if ! command -v uv >/dev/null && [ ! -x .venv/bin/uv ]; then
    set -- install --quiet --disable-pip-version-check --constraint constraints.txt uv
    .venv/bin/python -m pip "$@" 2>/dev/null || "$python" -m pip --python .venv/bin/python "$@" || {
      echo "error: could not get uv with pip. Check the connection, or install pip or uv." >&2
      exit 1
    }
  fi
  pwd -P > .venv/.home
fi

echo "Installing into .venv"
PATH="$PWD/.venv/bin:$PATH" uv pip install --quiet --compile-bytecode --python .venv/bin/python \
  --constraint constraints.txt --editable ".${extras:+[$extras]}"
.venv/bin/python -m compileall -q src
echo "$expected_checksum" > "$stamp"
