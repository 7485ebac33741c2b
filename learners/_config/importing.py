"""A user's own class, from its import path."""

from fewsweep_io.errors import InputError
from fewsweep_io.user_code import import_module


def imported(path: str) -> type:
    module_name, _, attribute = path.partition(":")
    module = import_module(module_name, path)
    if not isinstance(kind := getattr(module, attribute, None), type):
        raise InputError(f"{module.__file__} has no class {attribute!r}. Check the name after the colon.")
    return kind
