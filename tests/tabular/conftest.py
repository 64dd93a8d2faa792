import pytest

from ogive._threads import single_threaded_blas


@pytest.fixture
def blas_as_in_a_fit():
    with single_threaded_blas():
        yield
