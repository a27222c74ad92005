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
    code = (
        "import sys; from evenhand.service.inputs import decoders, kinds\n"
        f"decoders.decoder_for(kinds.{kind}()); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert LIBRARIES.intersection(modules) == needed
