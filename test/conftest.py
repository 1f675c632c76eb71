import os
from pathlib import Path

import cv2
import pytest
from scenes import close_row, invoke

cv2.setNumThreads(1)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("WEED_PERCEPTION_NO_SKIPS") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("WEED_PERCEPTION_DATA"):
        pytest.skip("WEED_PERCEPTION_DATA does not name the folder of real photos")
    return Path(os.environ["WEED_PERCEPTION_DATA"])


@pytest.fixture(scope="session")
def photo():
    """Four plants of a row that lies 6 cm to the left, among weeds."""
    rig = close_row()
    return rig.photograph(rig.field.pose_at(0.0, -0.06))


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    """A DATA folder of a simulated drive."""
    folder = tmp_path_factory.mktemp("drive")
    options = ["--metres", 3, "--fps", 5, "--width-px", 640, "--seed", 2]
    assert invoke("simulate", "--out", folder, *options).code == 0
    return folder
