import subprocess
import sys

from evenhand.service.bento.requirements import serving_requirements
from harness.servers import BIN


def test_the_image_pins_every_package_that_its_packages_need():
    """The installer resolves the list, and so is a judge that shares no code with ours."""
    pins = serving_requirements("speech")
    command = [BIN / "uv", "pip", "compile", "-", "--python", sys.executable, "--no-annotate"]
    command += ["--no-header", "--quiet"]
    resolved = subprocess.check_output(command, input="\n".join(pins), text=True).split()
    assert sorted(resolved) == pins
    assert not [pin for pin in pins if pin.startswith(("tensorflow", "pillow-heif", "uv="))]
