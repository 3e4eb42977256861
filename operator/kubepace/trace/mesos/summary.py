"""What was read, and what was left out."""

from dataclasses import dataclass, field

_EXAMPLES = 3
_EXAMPLE_LENGTH = 300


def printable(text: str) -> str:
    """A log's text must not steer the terminal that shows it."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(slots=True)
class Summary:
    files: int = 0
    lines: int = 0
    overlong: int = 0
    tasks: int = 0
    incomplete: int = 0
    stays: int = 0
    not_understood: int = 0
    examples: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def puzzle(self, place: str, message: str) -> None:
        self.not_understood += 1
        if len(self.examples) < _EXAMPLES:
            more = "..." if len(message) > _EXAMPLE_LENGTH else ""
            self.examples.append(f"{place}: {printable(message[:_EXAMPLE_LENGTH])}{more}")

    def describe(self, output: str) -> str:
        skipped = f", and skipped {counted(self.overlong, 'overlong line')}"
        target = "standard output" if output == "-" else printable(output)
        return "\n".join(
            [
                f"Read {counted(self.lines, 'line')} from {counted(self.files, 'file')}"
                f"{skipped if self.overlong else ''}.",
                f"Wrote {counted(self.tasks, 'task')}, "
                f"{counted(self.incomplete, 'incomplete task')} "
                f"and {counted(self.stays, 'agent')} to {target}.",
                f"{counted(self.not_understood, 'event line')} not understood"
                f"{', such as:' if self.examples else '.'}",
                *(f"  {example}" for example in self.examples),
                *self.notes,
            ]
        )
