"""The one exception that fastsr raises on purpose."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or argument, the cause and the fix."""


def printable(text: object) -> str:
    """On one line, with control characters and a file name's undecodable bytes spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
