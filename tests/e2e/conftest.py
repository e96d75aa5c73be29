"""Collects each AREA/NAME.test as a case for each of its builds. script.py gives their format."""

import pytest

from tests.e2e.script import Script
from tests.e2e.variant import Variant
from tests.harness import options_of


def pytest_collect_file(file_path, parent):
    return ScriptFile.from_parent(parent, path=file_path) if file_path.suffix == ".test" else None


class ScriptFile(pytest.File):
    def collect(self):
        script, options = Script(self.path), options_of(self.config)
        for build in script.builds:
            yield ScriptCase.from_parent(self, name=build, callobj=Variant(script, build, options).run)


class ScriptCase(pytest.Function):
    def reportinfo(self):
        return self.path, 0, f"{self.path.parent.name}/{self.path.stem}[{self.name}]"
