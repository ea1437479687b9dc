"""Lists everything below a directory, so that no file is left out of an archive unnoticed."""

from dataclasses import dataclass, field
from pathlib import Path

from pcc.errors import PccError, prefix_errors

MANIFEST_NAME, JOURNAL_NAME = ".pcc-manifest.jsonl", ".pcc-journal.jsonl"
STREAM_SUFFIX = ".pcc"


@dataclass
class FileTree:
    """The entries below `root`, in sorted order."""

    root: Path
    files: list[Path] = field(default_factory=list)  # every other entry that is not a directory
    manifests: list[Path] = field(default_factory=list)  # and journals
    empty_directories: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # one for each directory that cannot be listed

    def get_name(self, path: Path) -> str:
        """Return `path` relative to the root, with forward slashes."""
        return path.relative_to(self.root).as_posix()

    def is_hidden(self, path: Path) -> bool:
        return any(part.startswith(".") for part in path.relative_to(self.root).parts)

    def list_streams(self) -> list[Path]:
        """Return the .pcc files, other than hidden ones."""
        return [
            path for path in self.files if path.suffix.lower() == STREAM_SUFFIX and not self.is_hidden(path)
        ]


def scan_tree(root: Path, excluded_directory: Path | None = None) -> FileTree:
    """List the entries below `root`. Symbolic links are followed, except to an ancestor.

    Args:
        root: The directory. A file, such as a ROS bag, has no entries.
        excluded_directory: A directory to omit if it lies below `root`, such as a command's output.
    """
    tree, excluded_path = FileTree(root), excluded_directory and excluded_directory.resolve()

    def scan_directory(directory: Path, ancestors: frozenset[Path]) -> None:
        if (real_path := directory.resolve()) in ancestors or (ancestors and real_path == excluded_path):
            return
        try:
            with prefix_errors(directory):
                entries = {path: path.is_dir() for path in sorted(directory.iterdir())}
        except PccError as error:
            tree.errors.append(f"{error}, so the files in this directory were skipped")
            return
        if not entries:
            tree.empty_directories.append(directory)
        for path, is_directory in entries.items():
            if is_directory:
                scan_directory(path, ancestors | {real_path})
            else:
                (tree.manifests if path.name in (MANIFEST_NAME, JOURNAL_NAME) else tree.files).append(path)

    if not root.is_file():
        scan_directory(root, frozenset())
    return tree
