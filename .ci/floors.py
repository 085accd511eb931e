"""Print the lowest version that pyproject.toml allows of each dependency, as pip constraints."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if not requirement.startswith("nearwise["):
        floor = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
        assert floor, f"{requirement} needs a floor"
        print(f"{floor[1]}=={floor[2]}")
