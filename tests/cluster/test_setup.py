"""The set-up of a checkout and of a node, and the input of `fewsweep aws`. None of these needs a server."""

import os
import subprocess

import pytest
from ruamel.yaml import YAML

from fewsweep_io.user_code import OUR_PACKAGES
from orchestrator import aws
from tests.cluster.conftest import ROOT


@pytest.mark.parametrize(("refusals", "status"), [(3, 0), (1000, 1)])
def test_the_first_commands_wait_for_apts_lock_and_install_a_compiler(tmp_path, refusals, status):
    stand_ins = {"sudo": f'echo "$@" >>calls; [ $(wc -l <calls) -gt {refusals} ] || exit 100', "sleep": ""}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (command,) = YAML(typ="safe").load(ROOT / "cluster.yaml")["initialization_commands"]
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", command], cwd=tmp_path, env=env).returncode == status
    last = (tmp_path / "calls").read_text().splitlines()[-1].split()
    assert ({"install", "build-essential", "python3-dev"} <= set(last)) == (status == 0)


def test_make_sweep_takes_torch_from_the_index_that_is_named_and_installs_no_tools_for_development(tmp_path):
    (tools := tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pip", "python"):
        (tools / name).write_text(f'#!/bin/sh\necho {name} "$@" >>calls\n')
        (tools / name).chmod(0o755)
    (tmp_path / "pyproject.toml").touch()
    for _ in range(2):
        make = ["make", "-f", ROOT / "Makefile", "sweep", "PYTHON=true", "TORCH_INDEX=file:///cpu", "ARGS="]
        subprocess.run(make, cwd=tmp_path, check=True)
    assert (tmp_path / "calls").read_text().splitlines() == [
        "pip install --quiet --index-url file:///cpu torchvision",
        "pip install --quiet --editable .",
        *["python -m orchestrator.sweep --space confusable"] * 2,
    ]


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/ssh.yaml"])
def test_ray_up_reads_all_that_an_installation_needs_and_no_environment_or_result(tmp_path, monkeypatch, name):
    from ray.autoscaler._private.util import hash_runtime_conf

    mounts = YAML(typ="safe").load(ROOT / name)["file_mounts"]
    assert {*OUR_PACKAGES, "pyproject.toml", "README.md", "cluster"} <= set(mounts.values())
    for remote, local in mounts.items():
        assert remote == f"~/fewsweep/{local}"
        (tmp_path / local).symlink_to(ROOT / local)
    for folder in (".venv", ".git", "results"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "link").symlink_to("nowhere")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError):
        hash_runtime_conf({"~/fewsweep": "."}, None, [name])
    assert hash_runtime_conf(mounts, None, [name])[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--bucket My_Bucket --ssh-from 203.0.113.7", "small letters"),
        ("--bucket results --ssh-from 0.0.0.0/0", "open ssh to the world"),
        ("--bucket results --ssh-from home", "IPv4 address"),
    ],
)
def test_bad_input_is_refused_before_aws_is_asked(capsys, arguments, message):
    with pytest.raises(SystemExit):
        aws.main(arguments.split())
    assert message in capsys.readouterr().err


def test_outside_a_checkout_the_command_says_where_to_run_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert aws.main(["--bucket", "results", "--ssh-from", "203.0.113.7"]) == 2
    assert "in a checkout" in capsys.readouterr().err
