"""Loads a suite of vectors; vectors/README.md describes them."""

import gzip
import json
import os
from pathlib import Path

import pytest

VENDORED = Path(__file__).parent / "vectors"


def load_cases(suite):
    folder = Path(os.environ.get("EXPLORER_VECTORS") or VENDORED)
    plain = folder / f"{suite}.jsonl"
    if plain.exists():
        data = plain.read_bytes()
    else:
        data = gzip.decompress((folder / f"{suite}.jsonl.gz").read_bytes())
    return [json.loads(line) for line in data.splitlines() if line.strip()]


def each_case(suite):
    """Run the decorated test once for each `case` of the suite."""
    return pytest.mark.parametrize("case", load_cases(suite), ids=lambda case: case["name"])
