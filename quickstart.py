"""Set everything up in .venv, then run a command. It needs only Python 3.10 or newer.

python3 quickstart.py demo    the live stack on a simulated field, over ROS 2 (Linux x86_64)
python3 quickstart.py test    the tests

Any other `weed-perception` command works too, and `setup` only installs.
"""

import hashlib
import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = str(HOME / "bin" / "python")


def install(extras: list[str]) -> None:
    """Install the project with those extras, unless this setup.py already was."""
    if not (HOME / "bin" / "pip").exists():
        venv.create(HOME, with_pip=True)
    version = hashlib.sha256((ROOT / "setup.py").read_bytes()).hexdigest()[:12]
    marks = [HOME / f"installed-{version}-{extra}" for extra in ("core", *extras)]
    if all(mark.exists() for mark in marks):
        return
    print(f"Installing into {HOME}; this takes a few minutes, once.", flush=True)
    project = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", project]):
        sys.exit("The installation failed; pip's message is above.")
    for mark in marks:
        mark.touch()


def main() -> None:
    """Install what the command needs, and become it."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    command, *arguments = sys.argv[1:]
    has_wheels = (sys.platform, platform.machine()) == ("linux", "x86_64")
    extras = ["ros"] if has_wheels and "ROS_DISTRO" not in os.environ else []
    if command in ("setup", "test", "train", "ablate"):
        extras += ["train", "batch", "test"]
    install(extras)
    if command == "test":
        os.chdir(ROOT)
        os.execv(PYTHON, [PYTHON, "-m", "pytest", *arguments])
    if command != "setup":
        os.execv(PYTHON, [PYTHON, "-m", "weed_perception", command, *arguments])


if __name__ == "__main__":
    main()
