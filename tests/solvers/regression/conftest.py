import pytest

from pessopt.solvers.regression import native


@pytest.fixture(params=["short listing first", "general search"])
def either_search(request, monkeypatch):
    if request.param == "general search":
        monkeypatch.setattr(native, "_MOST_WAYS", 0)
