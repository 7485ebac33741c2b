import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.orchestrator.report.conftest import needs_latex

ROOT = Path(__file__).parents[2]


def without_digits(text):
    """Another version of Optuna may tune to other learning rates."""
    return re.sub(r"[-+]?[\d.]*\d", "N", " ".join(text.split()))


@pytest.mark.slow
def test_the_tutorial_works_as_written(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    steps = {"sh": "{}", "yaml": "cat > fit.yaml <<'END'\n{}END\n", "text": ""}
    script = "".join(steps[kind].format(text) for kind, text in blocks)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "RAY_ADDRESS": "local"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    shown = [text for kind, text in blocks if kind == "text"]
    assert len(shown) == 5
    for text in shown:
        assert without_digits(text) in without_digits(done.stdout)

    tables = tmp_path / "results/tutorial/out/report/tables"
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{grid}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", paper], cwd=tables, check=True, stdin=subprocess.DEVNULL)


@pytest.mark.slow
@needs_latex
def test_the_example_goes_from_one_space_to_a_two_column_paper(tmp_path):
    folder = shutil.copytree(ROOT / "examples/ablation", tmp_path / "ablation", ignore=shutil.ignore_patterns("out"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "RAY_ADDRESS": "local"}
    done = subprocess.run(
        [folder / "make_paper.sh", "--trials", "2", "--seeds", "2"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.findall("Overfull.*|too large.*|undefined.*", (folder / "out/paper.log").read_text(errors="replace"))
    text = subprocess.check_output(["pdftotext", "-layout", folder / "out/paper.pdf", "-"], text=True)
    assert len(re.findall("rings +spirals +checks +Average", text)) == 2
    for words in ("w/o rate decay", "Logistic regression", "Figure 2", "FLOPs a query", "We compared 8 variants"):
        assert words in text
