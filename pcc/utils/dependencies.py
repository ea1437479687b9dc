"""The error for a dependency that a codec-only installation lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from pcc.errors import PccError

# The import names of the required dependencies that the default codec does not need.
_FRAMEWORK_MODULES = frozenset(
    {
        *("torch", "lightning", "compressai", "constriction", "hydra", "omegaconf", "pytorch_msssim"),
        *("scipy", "trimesh", "matplotlib", "PIL", "jinja2", "pylatexenc", "bjontegaard", "DracoPy"),
        *("tensorboard", "wandb", "tqdm", "psutil", "platformdirs"),
        *("h5py", "laspy", "lazrs", "pypcd4", "lzf"),
    }
)


@contextmanager
def require_framework() -> Iterator[None]:
    """Turn the failed import of a required dependency into a PccError that says what to install.

    This is a context manager and a decorator. Other import errors propagate, since they are bugs.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _FRAMEWORK_MODULES:
            raise
        raise PccError(
            f"this operation needs the package {package}, which is not installed; "
            "run `pip install .` in the pcc clone to install the whole framework"
        ) from error
