"""Give the package the dependencies of environment.yml and of the tool, each stated only there."""

import tomllib
from pathlib import Path
from typing import Any

import yaml
from hatchling.metadata.plugin.interface import MetadataHookInterface


class DependenciesFromEnvironment(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        environment = yaml.safe_load(Path(self.root, "environment.yml").read_bytes())
        *conda, pip = environment["dependencies"]
        course = [
            spec.replace("pytorch-cpu", "torch")
            for spec in conda + pip["pip"]
            if spec != "pip" and not spec.startswith(("python=", "nodejs", "-e "))
        ]
        tool = tomllib.loads(Path(self.root, "verify", "pyproject.toml").read_text("utf-8"))
        metadata["dependencies"] = course + tool["project"]["dependencies"]
