"""Real servers on loopback addresses, inside the namespaces that tests/isolated makes."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.orchestrator.fixtures import wait_for

ROOT = Path(__file__).parents[2]


def answers(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Lab:
    """A private home, temporary folder and token for Ray, and the processes that a test starts."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        (folder / "home").mkdir()
        (folder / "home/ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray asks cloud metadata addresses
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "AWS_", "CUDA_"))}
        self.env = inherited | {
            "HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_TMPDIR": str(folder),
            "RAY_AUTH_TOKEN": "a" * 64,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # or other work on the machine starves the workers
            "RAY_raylet_start_wait_time_s": "180",  # a busy machine misses the default
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def spawn(self, *command, **env):
        with (self.folder / "servers.log").open("a") as log:
            self.processes.append(
                subprocess.Popen(command, env=self.env | env, stdout=log, stderr=log, cwd=self.folder)
            )
        return self.processes[-1]

    def run(self, *command, cwd=ROOT, **env):
        done = subprocess.run(
            command, env=self.env | env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def machine(self, script, **env):
        """Runs `script` with mounts and processes of its own. Killing the result is pulling the plug."""
        return self.spawn(
            "unshare", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child", "bash", "-c", script, **env
        )


@pytest.fixture
def lab():
    if not os.environ.get("FEWSWEEP_ISOLATED"):
        pytest.fail("These tests start and stop Ray clusters. Run them with `make test-cluster`.")
    before = set(psutil.pids())
    lab = Lab(Path(tempfile.mkdtemp(dir="/tmp")))  # short, since Ray keeps sockets in it
    yield lab
    for pid in set(psutil.pids()) - before:  # in this namespace, all of them are the test's
        subprocess.run(["kill", "-9", str(pid)], capture_output=True)
    for process in lab.processes:
        process.wait()
    for log in [*lab.folder.glob("servers.log"), *lab.folder.glob("**/ray/session_2*/logs/monitor.*")]:
        print(log, log.read_text()[-3000:])  # shown if the test failed
    shutil.rmtree(lab.folder, ignore_errors=True)


@pytest.fixture
def aws(lab, monkeypatch):
    """moto, which both this process and the lab's take for AWS."""
    settings = {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:5055",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-west-2",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    lab.env |= settings
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    lab.spawn(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "5055")
    wait_for(lambda: answers("127.0.0.1", 5055))
    import boto3

    session = boto3.Session()
    session.client("s3").create_bucket(Bucket="results", CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
    return session
