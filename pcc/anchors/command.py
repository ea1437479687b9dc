"""An anchor for any external encoder and decoder, such as V-PCC's, defined by two command templates."""

import shlex
from pathlib import Path
from typing import Any

from pydantic import Field

from pcc.anchors.base import Anchor
from pcc.anchors.process import create_working_directory, find_program, run_program
from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.io import read
from pcc.utils.paths import compute_file_sha256

# Numbered as frame 0, for programs that expect a pattern such as input%04d.ply.
_FILE_NAMES = {"input": "input0000.ply", "stream": "stream.bin", "output": "output0000.ply"}


class Command(Anchor):
    """Runs two command lines, without a shell.

    Attributes:
        encoder: The template of a command that reads {input} and writes {stream}.
        decoder: The template of a command that reads {stream} and writes {output}.
        colour: Whether the input file has 8-bit RGB.
        options: The values of further placeholders.
    """

    name = "command"
    suffix = ".bin"
    encoder: str
    decoder: str
    colour: bool = False
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def codes_color(self) -> bool:
        return self.colour

    def get_version(self) -> str:
        """Return the hashes of both executables, and of the scripts and config files in their arguments."""
        tokens = [*self._build_arguments(self.encoder), *self._build_arguments(self.decoder)]
        paths = dict.fromkeys(Path(token.rpartition("=")[2]) for token in tokens)
        files = [path for path in paths if path.is_absolute() and path.is_file()]
        return ", ".join(f"{path.name} {compute_file_sha256(path)[:12]}" for path in files)

    def encode_voxels(self, voxels: PointCloud) -> bytes:
        with create_working_directory(_FILE_NAMES["input"], voxels) as directory:
            return run_program(
                self._build_arguments(self.encoder), directory, _FILE_NAMES["stream"]
            ).read_bytes()

    def decode_voxels(self, data: bytes) -> PointCloud:
        with create_working_directory(_FILE_NAMES["stream"], data) as directory:
            return read(run_program(self._build_arguments(self.decoder), directory, _FILE_NAMES["output"]))

    def _build_arguments(self, template: str) -> list[str]:
        """Split before substituting, so that a value with spaces or quotes stays one argument."""
        values = self.options | _FILE_NAMES
        try:
            program, *arguments = (token.format_map(values) for token in shlex.split(template))
        except (LookupError, ValueError, AttributeError) as error:
            raise PccError(
                f"the command {template!r} is invalid ({error}); the placeholders are {', '.join(values)}"
            ) from error
        return [str(find_program(program, "give its full path in the curve's command")), *arguments]
