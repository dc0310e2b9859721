"""Find the text and Markdown files of a folder."""

import os
import warnings
from pathlib import Path

from st_subspace.files.lines import suffix_of
from st_subspace.texts import broken_character

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")


def find_notes(folder: Path, skipped_prefix: str) -> list[str]:
    """Sorted relative paths. Hidden names, and those with the prefix, are left out unremarked."""

    def fail(error: OSError) -> None:  # or the files of an unreadable folder would seem deleted
        raise error

    def is_visible(name: str) -> bool:
        return not name.startswith((".", skipped_prefix))

    notes: list[str] = []
    others: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = filter(is_visible, folders)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in filter(is_visible, files + links)):
            name = path.relative_to(folder).as_posix()
            if suffix_of(path) not in SUFFIXES or not path.is_file():
                others.append(name)
            elif broken_character(name):
                raise ValueError(f"The name {name!a} in {folder} is not UTF-8. Rename the file.")
            else:
                notes.append(name)
    if others:
        warnings.warn(
            f"Left out {len(others):,} of the entries of {folder}, such as {min(others)!r}. Only "
            f"{', '.join(SUFFIXES)} files are read, and links to folders are not followed.",
            stacklevel=2,
        )
    return sorted(notes)
