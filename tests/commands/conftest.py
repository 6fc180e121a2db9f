import pytest

from tests.solvers.critic.cases import random_log


@pytest.fixture
def switching_log():
    """Under `cases.CRITIC` its exact and anchored critics differ."""
    return random_log(19, n=10, d=4)


@pytest.fixture
def dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    ) as cluster:
        yield cluster
