"""The error that users can cure."""


class InputError(ValueError):
    """Settings or data that cannot be used. The message names the cause and the cure."""
