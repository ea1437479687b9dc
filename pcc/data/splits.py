"""The split of files into training and validation sets. No file contributes to both."""

import hashlib
import os
from collections.abc import Callable, Collection
from pathlib import Path

from pcc.errors import FormatError
from pcc.io import find_files

_TEST_DIRECTORIES = {"test", "testing", "scans_test"}
_VALIDATION_DIRECTORIES = {"val", "valid", "validation"}


def split_files(
    root: Path,
    suffixes: Collection[str],
    validation_root: Path | None,
    fraction: float,
    get_group_key: Callable[[Path], str] = Path.as_posix,
) -> tuple[list[Path], list[Path]]:
    """Return the training files and the validation files.

    Files in a `test` directory below `root` are never used, which covers ModelNet's layout.

    Args:
        root: The directory to search.
        suffixes: The file name endings to accept.
        validation_root: A directory of validation files. None uses the `val` directories below `root`.
        fraction: The fraction to hold out where there are neither. Files are selected by a hash of their
            relative paths, so the split depends on neither the seed nor the machine.
        get_group_key: Maps a relative path to a key. Files with equal keys are in the same set.
    """
    directory_names = {
        path: {name.lower() for name in path.relative_to(root).parts[:-1]}
        for path in find_files(root, suffixes)
    }
    usable = [path for path, names in directory_names.items() if not names & _TEST_DIRECTORIES]
    validation = [path for path in usable if directory_names[path] & _VALIDATION_DIRECTORIES]
    held_out = {path.resolve() for path in validation}
    if validation_root is not None:
        validation = find_files(validation_root, suffixes)
    elif not validation and fraction > 0:
        hashes = {
            path: hashlib.sha256(os.fsencode(get_group_key(path.relative_to(root)))).digest()
            for path in usable
        }
        ranked = sorted(set(hashes.values()))
        validation_hashes = set(ranked[: min(max(round(fraction * len(ranked)), 1), len(ranked) - 1)])
        validation = [path for path in usable if hashes[path] in validation_hashes]
    held_out |= {path.resolve() for path in validation}
    training = [path for path in usable if path.resolve() not in held_out]
    if not training:
        raise FormatError(f"{root}: every file is a test or validation file, so none is left to train on")
    return training, validation
