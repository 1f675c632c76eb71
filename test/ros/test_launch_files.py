"""Each launch file, from a colcon build, through launch_testing."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = """
import unittest
from contextlib import closing
from pathlib import Path

import launch
import launch_testing
from ament_index_python import get_package_share_directory
from harness import Listener
from launch.launch_description_sources import PythonLaunchDescriptionSource


def generate_test_description():
    file = Path(get_package_share_directory("weed_perception"), "launch", "{name}.launch.py")
    stack = launch.actions.IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(file)), launch_arguments={arguments!r}.items()
    )
    return launch.LaunchDescription([stack, launch_testing.actions.ReadyToTest()])


class Running(unittest.TestCase):
    def test_guidance(self):
        with closing(Listener()) as listener:
            listener.listen("belt/error", "perception/mask", namespace="/cart/")
            listener.wait("/cart/belt/error", timeout_s=90)
            listener.wait("/cart/perception/mask")
            assert listener.node.count_publishers("/cart/cmd_vel") == {steers}


@launch_testing.post_shutdown_test()
class Ended(unittest.TestCase):
    def test_exit_codes(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
"""


@pytest.mark.parametrize("name", ["field", "replay", "simulation"])
def test_launch_file(name, folder, tmp_path):
    pytest.importorskip("launch_testing")
    index = pytest.importorskip("ament_index_python")
    if "weed_perception" not in index.get_packages_with_prefixes():
        pytest.skip("the colcon workspace is not sourced")
    (tmp_path / "field.yaml").write_text("source: {uri: images, loop: true}\npage: {port: 18472}")
    arguments = {
        "field": {"params_file": str(tmp_path / "field.yaml")},
        "replay": {"source": str(folder), "loop": "true"},
        "simulation": {"params_file": str(tmp_path / "field.yaml")},
    }[name] | {"namespace": "cart"}
    check = CHECK.format(name=name, arguments=arguments, steers=int(name == "simulation"))
    benchmarks = str(Path(__file__).resolve().parents[2] / "benchmarks")
    (tmp_path / "check.py").write_text(f"import sys; sys.path.append({benchmarks!r})\n{check}")
    runner = "from launch_testing.launch_test import main; main()"
    ran = subprocess.run(
        [sys.executable, "-c", runner, "check.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )
    assert ran.returncode == 0 and ran.stderr.count("Ran 1 test") == 2, ran.stdout + ran.stderr
