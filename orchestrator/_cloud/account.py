"""Creates the bucket and the stack. Doing so again changes only what differs."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, WaiterError

from fewsweep_io.errors import Halt, InputError
from orchestrator._cloud.config import ClusterConfig
from orchestrator._cloud.costs import costs, quota_warnings

STACK = "fewsweep"


def prepare(options: argparse.Namespace) -> int:
    config = ClusterConfig(Path(options.config), options.region, options.max_workers)
    try:
        _prepare(config, options)
    except NoCredentialsError:
        raise InputError(
            "No AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or write them into "
            "~/.aws/credentials."
        ) from None
    except (BotoCoreError, ClientError, OSError) as error:
        raise Halt(f"{error}\nMend that, and run the same command again. It keeps what it has created.") from None
    return 0


def _prepare(config: ClusterConfig, options: argparse.Namespace) -> None:
    region, bucket = config.region, options.bucket
    account = boto3.client("sts", region).get_caller_identity()["Account"]
    s3, stacks = boto3.client("s3", region), boto3.client("cloudformation", region)
    has_bucket, has_stack = _has_bucket(s3, bucket), _stack(stacks) is not None
    print(f"In the account {account}, region {region}, this will")
    print(f"  {'use the' if has_bucket else 'create the private'} S3 bucket {bucket}, for results")
    print(f"  {'update' if has_stack else 'create'} the CloudFormation stack {STACK}, which costs nothing. It holds")
    print(f"    a security group that lets only {options.ssh_from} log in")
    print("    the role fewsweep-worker, which may use the bucket")
    print("    the role fewsweep-head, which may also do anything in EC2, in order to start workers")
    print(f"  write the region, the machine image and the security group into {config.path}")
    print("It starts no machine. After `ray up` you pay for", *costs(config.machines, region), sep="\n  ")
    for warning in quota_warnings(config.machines, region):
        print(f"! {warning}")
    if not (options.yes or _agrees()):
        print("Nothing was created. Pass --yes to go ahead without the question.")
        return

    if not has_bucket:
        place = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        s3.create_bucket(Bucket=bucket, **place)
    outputs = _deploy(stacks, config.template, {"Bucket": bucket, "SshFrom": options.ssh_from}, has_stack)
    config.save(outputs["Image"], outputs["SecurityGroup"])
    print(f"Done. Start the cluster with `ray up {config.path}`, and give each sweep --out s3://{bucket}/NAME")


def _agrees() -> bool:
    with contextlib.suppress(EOFError):
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    return False


def _has_bucket(s3: Any, bucket: str) -> bool:
    try:
        s3.head_bucket(Bucket=bucket)
    except ClientError as error:
        if error.response["Error"]["Code"] == "404":
            return False
        raise InputError(
            f"The bucket {bucket} cannot be used: {error}. All AWS accounts share one set of names, so it may be "
            "somebody else's. Choose another --bucket."
        ) from None
    return True


def _stack(stacks: Any) -> dict[str, Any] | None:
    try:
        return stacks.describe_stacks(StackName=STACK)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in error.response["Error"]["Message"]:
            return None
        raise


def _deploy(stacks: Any, template: str, parameters: dict[str, str], exists: bool) -> dict[str, str]:
    """Returns the stack's outputs."""
    request = {
        "StackName": STACK,
        "TemplateBody": template,
        "Parameters": [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
        "Capabilities": ["CAPABILITY_NAMED_IAM"],
    }
    print("Waiting for CloudFormation, which takes a few minutes.", flush=True)
    stack_id = STACK
    try:
        started = stacks.update_stack(**request) if exists else stacks.create_stack(**request, OnFailure="DELETE")
        stack_id = started["StackId"]
        waiter = stacks.get_waiter("stack_update_complete" if exists else "stack_create_complete")
        waiter.wait(StackName=stack_id, WaiterConfig={"Delay": 5, "MaxAttempts": 360})
    except ClientError as error:
        if "No updates are to be performed" not in error.response["Error"]["Message"]:
            raise
    except WaiterError as error:
        events = stacks.describe_stack_events(StackName=stack_id)["StackEvents"]
        reasons = [event.get("ResourceStatusReason", "") for event in events if "FAILED" in event["ResourceStatus"]]
        raise Halt("\n  ".join([f"The stack {STACK} failed:", *(reasons or [str(error)])])) from None
    outputs = stacks.describe_stacks(StackName=stack_id)["Stacks"][0]["Outputs"]
    return {entry["OutputKey"]: entry["OutputValue"] for entry in outputs}
