"""cluster.yaml, read and filled in with its comments kept."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from fewsweep_io.errors import InputError
from orchestrator._storage.store import RESULTS_VARIABLE


@dataclass(frozen=True)
class Machines:
    name: str
    role: str
    image: str | None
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
            self.earlier_region = self._values["provider"]["region"]
            self.region = self._values["provider"]["region"] = region or self.earlier_region
            self._values["max_workers"] = max_workers or self._values["max_workers"]
            self.machines = [self._machines(name) for name in self._values["available_node_types"]]
            self.head = self._machines(self._values["head_node_type"])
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
        image = None if node.get("ImageId") == "ami-SET" else node.get("ImageId")
        if name == self._values["head_node_type"]:
            return Machines(name, "head", image, node["InstanceType"], is_spot, 1)
        return Machines(name, "worker", image, node["InstanceType"], is_spot, min(most, kind.get("max_workers", most)))

    def save(self, images: Mapping[str, str], profiles: Mapping[str, str], security_group: str, bucket: str) -> None:
        """`images` are by the name of the machines, and `profiles` by their role."""
        for kind in self.machines:
            node = self._values["available_node_types"][kind.name]["node_config"]
            node["ImageId"], node["SecurityGroupIds"] = images[kind.name], [security_group]
            profile = node.setdefault("IamInstanceProfile", {})
            if "Arn" not in profile and re.fullmatch(r"SET|fewsweep-.*", profile.get("Name", "SET")):  # not the user's
                profile["Name"] = profiles[kind.role]
        commands = self._values.setdefault("head_setup_commands", [])
        export = f"echo export {RESULTS_VARIABLE}=s3://{bucket} >>~/.bashrc"  # which Ray's shells read
        if earlier := [index for index, command in enumerate(commands) if RESULTS_VARIABLE in command]:
            commands[earlier[-1]] = export
        else:
            commands.insert(0, export)
        text = io.StringIO()
        self._yaml.dump(self._values, text)
        self.path.write_text(text.getvalue(), encoding="utf-8")
