"""A disk that fills within a file. Some libraries say nothing when only their last block is lost."""

from functools import partial

import pytest
from faults.breaking import start
from faults.filling import fill


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_file_that_does_not_fit_is_an_error_and_replaces_nothing(rows, tmp_path):
    ending = start(partial(fill, rows), tmp_path)()
    assert (ending.code, ending.printed) == (0, "")
