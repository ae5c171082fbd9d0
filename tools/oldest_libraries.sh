#!/usr/bin/env bash
# Run verify's tests without the course, on the oldest release of each library that the tool allows.
# It needs uv: pip install uv
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT

uv venv --quiet --python 3.12 "$environment"
uv pip install --quiet --python "$environment" --resolution lowest-direct \
    --requirements verify/pyproject.toml --extra nncf
uv pip install --quiet --python "$environment" ./verify pytest pytest-xdist nbformat
uv pip freeze --python "$environment" | grep -E '^(torch|onnx|openvino|numpy|nncf)'
# The course's own settings for pytest need the course. Two files need its model libraries.
OMP_NUM_THREADS=1 "$environment/bin/python" -m pytest -q -n 2 -c /dev/null -p no:cacheprovider \
    --rootdir tests --confcutdir tests -o "pythonpath=$PWD/tests" -W ignore \
    --ignore tests/verification/test_known_models.py \
    --ignore tests/verification/test_examples.py tests/verification
