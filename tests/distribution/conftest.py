import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement


def closure(requirements, found):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(requirement.name)
            if found.setdefault(distribution.name, distribution) is distribution:
                closure(distribution.requires or [], found)
    return found


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """Makes an environment that has these requirements and theirs, linked from ours, and nothing else."""

    def make(requirements):
        home = tmp_path_factory.mktemp("environment")
        venv.create(home, symlinks=True)
        site = home / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
        for distribution in closure(requirements, {}).values():
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(distribution.locate_file(top))
        return home / "bin" / "python"

    return make
