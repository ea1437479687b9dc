import pytest

from pcc.errors import OutputExistsError, PccError
from pcc.utils.batch import process_each, raise_failures


def raise_error(error):
    if error:
        raise error


def test_process_each_continues_after_error_unless_fatal():
    items = [PccError("a"), None, OutputExistsError("b")]
    assert process_each(items, raise_error) == ["a", "b"]
    with pytest.raises(OutputExistsError):
        process_each(items, raise_error, fatal=(OutputExistsError,))


def test_raise_failures_lists_every_error():
    raise_failures([], 3)
    with pytest.raises(PccError, match=r"^1 of 3 files failed:\na\nb$"):
        raise_failures(["a"], 3, other_errors=["b"])
