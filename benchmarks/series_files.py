"""Lists the CSV files that a benchmark was given."""

from collections.abc import Iterable
from pathlib import Path

from kubepace.trace.input_files import InputError


def csv_files(paths: Iterable[Path]) -> list[str]:
    files: list[Path] = []
    for path in paths:
        found = [path]
        if path.is_dir():
            found = sorted(file for file in path.iterdir() if file.suffix.lower() == ".csv")
        if not found:
            raise InputError(f"{path}: holds no .csv file")
        files += found
    return [str(file) for file in files]
