import subprocess
import sys

import pytest

LIBRARIES = {"PIL", "simplejpeg", "pillow_heif", "joblib", "scipy", "soundfile", "soxr"}


@pytest.mark.parametrize(
    ("kind", "needed"),
    [
        ("ImageInput", {"PIL", "simplejpeg"}),
        ("SpeechInput", {"scipy", "soundfile", "soxr"}),
        ("TextInput", set()),
    ],
)
def test_a_kind_imports_only_its_own_libraries(kind, needed):
    code = f"import sys, service.inputs.kinds as k; k.{kind}().load_decoder(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert LIBRARIES.intersection(modules) == needed
