"""Prints constraints.txt, with each core dependency moved back to its lower bound in pyproject.toml."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

pinned = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
required = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
versions = dict(line.split("==") for line in pinned if "==" in line)
versions |= dict(line.split(">=") for line in required if ">=" in line)
print("\n".join(f"{name}=={version}" for name, version in versions.items()))
