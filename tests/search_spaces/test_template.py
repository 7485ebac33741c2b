import pytest

from search_spaces import SpaceError
from search_spaces._space.model import validate
from search_spaces._space.template import Template

VALUES = {"name": "it's $HOME; x", "on": True, "off": False, "layers": [64, 32], "none": None, "a.b": 1e-5, "empty": ""}
VALUES["small"] = [-2.5e-5, 2.5e-5, 1e16]


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("--name {name} 'a {a.b}'", ["--name", "it's $HOME; x", "a 0.00001"]),
        (
            "run{a.b} x/{a.b} x={a.b} {small*}",
            ["run1e-05", "x/1e-05", "x=0.00001", "-0.000025", "2.5e-05", "1" + 16 * "0" + ".0"],
        ),
        (
            "{on:python} x={none:python} --a {none:optional} --b={none:optional} {off:optional}",
            ["True", "x=None", "false"],
        ),
        ("{on?--on} {off?--off} {off?--yes:--no} x={on?True:False}", ["--on", "--no", "x=True"]),
        ("a={layers} b={none} c={on} d={name:json}", ["a=[64, 32]", "b=null", "c=true", 'd="it\'s $HOME; x"']),
        ("--layers {layers*} --tag {empty}", ["--layers", "64", "32", "--tag", ""]),
        ("--m {absent} --n={absent} n={absent} -v {absent?--x}", ["-v"]),
        ("'{{\"k\": {a.b}}}' '>' \\\n  --next", ['{"k": 0.00001}', ">", "--next"]),
    ],
)
def test_words_are_split_first_and_filled_afterwards(written, arguments):
    assert Template(f"fit {written}").fill(VALUES) == ["fit", *arguments]


def space(**changes):
    return validate({"command": "fit {a}", "metrics": {"acc": r"acc (\S+)"}, "factors": {"a": [1, 2]}, **changes}, "s")


def test_one_pattern_needs_no_metric_and_a_factor_may_act_through_a_case():
    found = space(command="fit {b}", cases=[{"when": {"a": 2}, "fixed": {"b": 3}}])
    assert (found.metric.select, found.metric.report) == ("acc", "acc") and validate(found.model_dump(), "") == found


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"command": "fit"}, "{a} is never used"),
        ({"tune": {"params": {"lr": {"low": 0, "high": 1}}}}, "{lr} is never used"),
        ({"data": ["x", "y"]}, "{data} is never used"),
        ({"command": "fit {a} {sede}"}, "Did you mean seed"),
        ({"command": "fit {a} {"}, "no placeholder"),
        ({"command": "fit {a} 'x"}, "quote is not closed"),
        ({"command": "fit {a} > log"}, "no shell"),
        ({"command": "fit {a} | tee log"}, "no shell"),
        ({"command": "A=1 fit {a}"}, "env A=1"),
        ({"command": "fit {a?--a}"}, "needs true or false"),
        ({"command": "fit x{a*}"}, "word of its own"),
        ({"command": " "}, "give the program"),
        ({"objective": "a:b"}, "either an objective or a command"),
        ({"command": None}, "metrics belongs to a command"),
        ({"metrics": None}, "needs `metrics`"),
        ({"metrics": {"acc": "("}}, "no regular expression"),
        ({"metrics": {"acc": "acc"}}, "one pair of parentheses"),
        ({"metrics": {"acc": "(.)", "loss": "(.)"}}, "Name yours under `metric`"),
        ({"metrics": "out.txt"}, ".jsonl or .csv"),
        ({"metrics": "{folder}/out.csv"}, "does not pass that"),
    ],
)
def test_a_command_that_cannot_work_is_refused(changes, message):
    with pytest.raises(SpaceError) as refusal:
        space(**changes)
    assert message in str(refusal.value)
