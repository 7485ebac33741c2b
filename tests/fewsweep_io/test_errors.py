import pytest

import learners
import orchestrator
import search_spaces
from fewsweep_io.errors import Halt, InputError, exit_status


def test_every_package_raises_the_same_error():
    assert learners.InputError is orchestrator.InputError is search_spaces.SpaceError is InputError


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (InputError("cause"), 2, "error: cause"),
        (PermissionError("cause"), 2, "error: cause"),
        (Halt("cause"), 1, "stopped: cause"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
)
def test_a_command_ends_with_a_status_and_a_message(error, status, said, capsys):
    def command():
        raise error

    assert exit_status(command) == status and said in capsys.readouterr().err
