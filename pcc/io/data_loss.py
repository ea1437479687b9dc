"""Detection of the content that an output format cannot store."""

import shlex
from collections.abc import Callable, Sequence

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES, Columns, get_axis_columns, is_numeric, split_attribute
from pcc.io.rows import split_into_chunks

LOSS_NAMES = ("precision", "nonfinite", "scales")  # values of `drop` that name no content of a cloud
NUMBER_TYPES = ("u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f4", "f8")


class DataLossCheck:
    """Collects what a writer would lose, so that one error lists it all with the option that allows it.

    Args:
        suffix: The suffix of the output format.
        allowed_names: The losses that the user allowed with `drop`.
    """

    def __init__(self, suffix: str, allowed_names: Sequence[str]) -> None:
        self.suffix = suffix
        self._allowed_names = allowed_names
        self._descriptions: dict[str, str] = {}

    def add_loss(self, name: str, description: str) -> None:
        """Record a loss under `name`, the value of `drop` that allows it, with its `description`."""
        if name not in self._allowed_names:
            self._descriptions.setdefault(name, description)

    def add_attribute(self, name: str, reason: str = "") -> None:
        """Record the loss of the attribute `name`, with an optional `reason` for the message."""
        self.add_loss(name, f"attribute {name!r}{reason and f' ({reason})'}")

    def raise_if_lossy(self) -> None:
        """Raise a FormatError if any recorded loss is not allowed."""
        if self._descriptions:
            raise FormatError(
                f"a {self.suffix} file cannot store {', '.join(self._descriptions.values())}; "
                f"pass --drop {shlex.quote(','.join(self._descriptions))} (drop= in Python)"
            )

    def select_attributes(
        self, cloud: PointCloud, is_valid_name: Callable[[str], bool], max_ndim: int = 2
    ) -> Columns:
        """Return the attributes that a format of named numeric arrays can store, and record the others.

        Args:
            cloud: The cloud to write.
            is_valid_name: Whether the format can store a name.
            max_ndim: The most dimensions that an attribute may have.
        """
        storable = {}
        for name, values in cloud.attributes.items():
            if (
                not (isinstance(name, str) and name and name.isprintable() and is_valid_name(name))
                or name in AXES
            ):
                self.add_attribute(str(name), "invalid name")
            elif not is_numeric(values.dtype) or values.ndim > max_ndim or 0 in values.shape[1:]:
                self.add_attribute(name, f"{values.dtype} of shape {values.shape}")
            else:
                storable[name] = values
        return storable

    def flatten_columns(self, cloud: PointCloud, is_valid_name: Callable[[str], bool]) -> Columns:
        """Return the axes and the result of `select_attributes`, as columns of one value per point."""
        columns = get_axis_columns(cloud)
        for name, values in self.select_attributes(cloud, is_valid_name).items():
            parts = split_attribute(name, values)
            if any(part != name and part in cloud.attributes for part in parts):
                self.add_attribute(name, "the names of its columns are in use")
            columns |= parts
        return columns

    def select_type_code(self, name: str, values: np.ndarray, codes: Sequence[str]) -> str:
        """Return the NumPy type code in which to store a column, and record any loss of precision.

        Args:
            name: The column's name.
            values: Its values. Their own type is preferred, and then a wider type that holds them.
            codes: The format's types. The last is the fallback.
        """
        if (own_code := _get_type_code(values)) in codes:
            return own_code
        wider_codes = {"b1": ["u1"], "f2": ["f4"]}.get(own_code, [] if own_code[0] == "f" else ["i4", "u4"])
        for code in [*wider_codes, codes[-1]]:
            if code in codes and fits_dtype(code, values):
                return code
        self.add_loss("precision", f"every digit of {name} ({values.dtype})")
        return codes[-1]


def _get_type_code(values: np.ndarray) -> str:
    return values.dtype.str[1:]


def is_word(name: str) -> bool:
    return name.split() == [name]


def fits_dtype(code: str | np.dtype, values: np.ndarray) -> bool:
    """Return whether converting `values` to the type `code` changes none of them."""
    with np.errstate(all="ignore"):
        for chunk in split_into_chunks(len(values)):
            original = values[chunk]
            converted = original.astype(code)
            # Both tests are needed: comparing different types rounds, and converting back undoes an overflow.
            is_equal = (converted == original) & (converted.astype(original.dtype) == original)
            if not (is_equal | (np.isnan(original) & np.isnan(converted))).all():
                return False
    return True
