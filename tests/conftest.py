"""The public data sets, and the rule that under CI a test may not skip."""

import os

import pytest

from harness.paths import DATA

os.environ["BENTOML_DO_NOT_TRACK"] = "true"
if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores, and a thread pool that waits by spinning slows them all.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        os.environ.setdefault(variable, "1")

SKIPS_ALLOWED_IN_CI = (
    # .ci/run does not install these, as they are large and slow.
    "etcd, kube-apiserver, kubectl or openssl is not installed",
    "torch is not installed",
    # No package can change these.
    "a small disk needs Linux's user namespaces",
    "this machine has a GPU",
)
"""Each is a skip's whole reason."""


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; a test that asks for it is skipped where it is absent."""
    if not DATA.is_dir():
        pytest.skip("no public data sets: set EVENHAND_DATA to their folder")
    return DATA


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_skip_in_ci((yield))


def fail_skip_in_ci(report):
    """A skip looks like a pass, so CI would not notice missing data or a missing program."""
    in_ci = os.environ.get("CI", "").lower() in ("true", "1")
    if in_ci and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in SKIPS_ALLOWED_IN_CI:
            report.outcome = "failed"
            report.longrepr = (
                f"Under CI a test may not skip: {reason}. Have .ci/run provide what it needs,"
                " or add the reason to SKIPS_ALLOWED_IN_CI in tests/conftest.py."
            )
    return report
