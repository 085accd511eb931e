import gc
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.servers import POSTGRES_PROGRAMS, postgres

# The test processes and their servers share the cores already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    phases=[Phase.explicit, Phase.generate],  # Shrinking a failure can take minutes.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection goes through all that the tests have imported.


@pytest.fixture(scope="session")
def database():
    if POSTGRES_PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres() as running:
        yield running


def refuse_skip(report):
    """In CI every program is installed, so a skip means that a test has silently stopped."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
