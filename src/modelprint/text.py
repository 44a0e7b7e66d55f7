"""Text from users and targets stays text."""


def plain(text: str) -> str:
    """One line, with control characters spelled out so that they cannot drive a terminal or a page."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def storable(name: str) -> str:
    """A file name need not be valid Unicode."""
    return name.encode(errors="backslashreplace").decode()
