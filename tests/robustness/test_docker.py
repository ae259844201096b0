"""What can be known of the images without building them."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.parametrize("image", ["cpu", "cuda"])


def arguments(image, instruction):
    text = (ROOT / "docker" / f"{image}.Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{instruction} (.*)", text, re.MULTILINE)


def test_the_command_line_runs_as_another_user_than_root(image):
    assert arguments(image, "ENTRYPOINT") == ['["gputree"]']
    assert int(arguments(image, "USER")[-1]) > 0


def test_all_that_is_copied_exists_and_is_sent_to_the_engine(image):
    sent = (ROOT / ".dockerignore").read_text().split()
    for line in arguments(image, "COPY"):
        for source in [] if line.startswith("--from") else line.split()[:-1]:
            assert (ROOT / source).exists()
            assert f"!{Path(source).parts[0]}" in sent


def test_the_extras_exist(image):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [extras] = re.findall(r'"\.\[(.*?)\]"', " ".join(arguments(image, "RUN")))
    assert set(extras.split(",")) <= project["optional-dependencies"].keys()


@pytest.mark.skipif(not shutil.which("hadolint"), reason="hadolint is not on the PATH")
def test_hadolint_finds_nothing(image):
    command = ["hadolint", ROOT / "docker" / f"{image}.Dockerfile"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
