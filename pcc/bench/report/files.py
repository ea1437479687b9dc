"""Writes each figure and table of a report to separate files."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from pcc.bench.report import typeset
from pcc.evaluation.results import Row
from pcc.utils.paths import create_directory, remove_output, write_atomically
from pcc.utils.tables import write_csv

_SUFFIXES = {"figures": (".pdf", ".png"), "tables": (".csv", ".tex")}
_MANIFEST_FILE = ".report"  # in both directories: the file stems that the last report wrote


@dataclass
class Report:
    """The outputs of a report.

    Attributes:
        directory: Receives the subdirectories `figures` and `tables`.
        page: The HTML.
        figures: The PNG file of each figure, by name.
        tables: The rows of the tables that W&B receives, by name.
    """

    directory: Path
    page: str = ""
    figures: dict[str, Path] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    _used_paths: set[Path] = field(default_factory=set)

    def add_figure(self, name: str, figure: Figure | None) -> dict[str, str] | None:
        """Write `figure` as PDF and PNG under `name`, and return its name and SVG data URI for the page."""
        if figure is None:
            return None
        path = self._allocate_path("figures", name)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        figure.set_layout_engine("none")  # the first save computed the layout
        with write_atomically(path.with_suffix(".pdf")) as temporary_path:
            figure.savefig(temporary_path, metadata={"CreationDate": None})  # for reproducible bytes
        with write_atomically(path.with_suffix(".png")) as temporary_path:
            figure.savefig(temporary_path, dpi=130)
        self.figures[path.name] = path.with_suffix(".png")
        return {"name": name, "uri": typeset.encode_data_uri(svg.getvalue(), "svg+xml")}

    def add_table(self, name: str, rows: list[Row]) -> list[Row]:
        """Write `rows` as CSV and LaTeX under `name`, and return them."""
        if rows:
            self._write_table(name, rows, typeset.format_latex_table(rows))
        return rows

    def add_grouped_table(self, name: str, table: typeset.GroupedTable) -> list[Row]:
        """Write `table` as numeric CSV and as LaTeX under `name`, and return its rows as text."""
        if table.cells:
            self._write_table(name, table.to_rows(), table.to_latex())
        return table.to_rows(as_text=True)

    def _write_table(self, name: str, rows: list[Row], latex: str) -> None:
        path = self._allocate_path("tables", name)
        write_csv(path.with_suffix(".csv"), rows)
        with write_atomically(path.with_suffix(".tex")) as temporary_path:
            temporary_path.write_text(latex, "utf-8", "replace")

    def remove_stale_files(self) -> None:
        """Remove the files that an earlier report wrote and this one did not. Other files are kept."""
        for category, suffixes in _SUFFIXES.items():
            directory = self.directory / category
            create_directory(directory)
            names, manifest = (
                {path.name for path in self._used_paths if path.parent == directory},
                directory / _MANIFEST_FILE,
            )
            stale_names = set(manifest.read_text().split() if manifest.exists() else ()) - names
            for path in directory.iterdir():
                if path.stem in stale_names and path.suffix in suffixes:
                    remove_output(path)
            with write_atomically(manifest) as temporary_path:
                temporary_path.write_text("\n".join(sorted(names)))

    def _allocate_path(self, category: str, name: str) -> Path:
        """Reduce `name` to a unique file stem that LaTeX can include."""
        create_directory(self.directory / category)
        path = self.directory / category / re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:120]
        while path in self._used_paths:
            path = path.with_name(f"{path.name}-2")
        self._used_paths.add(path)
        return path
