import pytest

from pessopt.solvers.regression import native


@pytest.fixture(autouse=True)
def general_search(monkeypatch):
    """These problems are small enough to enumerate, so the short listing would take most."""
    monkeypatch.setattr(native, "_MOST_WAYS", 0)
