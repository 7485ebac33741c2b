"""The machine images of a cluster. They stay once chosen, since `ray up` replaces a head whose image has changed."""

from __future__ import annotations

from collections.abc import Sequence

import boto3

from orchestrator._cloud.config import Machines

NEWEST = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"


def chosen_images(machines: Sequence[Machines], region: str, of_stack: str | None, renew: bool) -> dict[str, str]:
    """By the name of the machines: the first that the region has of their own, the stack's and AWS's newest."""
    known = sorted({image for image in (of_stack, *(kind.image for kind in machines)) if image})
    usable = set() if renew or not known else _available(known, region)
    if of_stack not in usable and any(kind.image not in usable for kind in machines):
        of_stack = boto3.client("ssm", region).get_parameter(Name=NEWEST)["Parameter"]["Value"]
    return {kind.name: str(kind.image if kind.image in usable else of_stack) for kind in machines}


def _available(images: list[str], region: str) -> set[str]:
    """With a filter, since a list of ids fails on one that is unknown."""
    wanted = [{"Name": "image-id", "Values": images}]
    found = boto3.client("ec2", region).describe_images(Filters=wanted, IncludeDeprecated=True)["Images"]
    return {image["ImageId"] for image in found if image["State"] == "available"}
