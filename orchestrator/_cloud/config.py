"""cluster.yaml, read and filled in with its comments kept."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from fewsweep_io.errors import InputError


@dataclass(frozen=True)
class Machines:
    role: str
    instance_type: str
    is_spot: bool
    most: int


class ClusterConfig:
    def __init__(self, path: Path, region: str | None, max_workers: int | None) -> None:
        self.path, self._yaml = path, YAML()
        self._yaml.width = 120
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        try:
            self.template = (path.parent / "cluster/aws-stack.yaml").read_text(encoding="utf-8")
            self._values = self._yaml.load(path.read_bytes())
            self.region = self._values["provider"]["region"] = region or self._values["provider"]["region"]
            self._values["max_workers"] = max_workers or self._values["max_workers"]
            self.machines = [self._machines(name) for name in self._values["available_node_types"]]
        except OSError as error:
            raise InputError(f"{error}. Run this in a checkout of fewsweep, which `ray up` copies too.") from None
        except KeyError as error:
            raise InputError(f"{path} lacks the key {error}. Start again from fewsweep's own cluster.yaml.") from None
        except (YAMLError, TypeError) as error:
            raise InputError(f"{path} is not a cluster's file: {error}") from None

    def _machines(self, name: str) -> Machines:
        kind, most = self._values["available_node_types"][name], self._values["max_workers"]
        node = kind["node_config"]
        is_spot = node.get("InstanceMarketOptions", {}).get("MarketType") == "spot"
        if name == self._values["head_node_type"]:
            return Machines("head", node["InstanceType"], is_spot, 1)
        return Machines("worker", node["InstanceType"], is_spot, min(most, kind.get("max_workers", most)))

    def save(self, image: str, security_group: str) -> None:
        for kind in self._values["available_node_types"].values():
            kind["node_config"]["ImageId"] = image
            kind["node_config"]["SecurityGroupIds"] = [security_group]
        text = io.StringIO()
        self._yaml.dump(self._values, text)
        self.path.write_text(text.getvalue(), encoding="utf-8")
