"""The one exception that fastsr raises on purpose."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or argument, the cause and the fix."""
