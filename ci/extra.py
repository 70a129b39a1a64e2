"""Print the requirements of one extra, so that installing them does not build the kernels again."""

import sys
import tomllib
from pathlib import Path

print(*tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"][sys.argv[1]])
