"""Print the requirements of extras, so that installing them does not build the kernels again.

With --lowest, print the package's own too, each pinned to its lower bound.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name in sys.argv[1:] if name != "--lowest" for each in project["optional-dependencies"][name]]
if "--lowest" in sys.argv:
    print(*(each.replace(">=", "==") for each in project["dependencies"] + extras))
else:
    print(*extras)
