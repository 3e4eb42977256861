"""Text that somebody else wrote, on its way to a terminal or a page."""


def printable(text: str) -> str:
    """Spells out whatever could move the cursor, reorder the line or fail to be encoded."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else " " if char.isspace() else ascii(char)[1:-1]
        for char in text
    )
