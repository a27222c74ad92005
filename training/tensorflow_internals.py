"""Every use of what TensorFlow does not document.

pyproject.toml bounds TensorFlow's version for this module's sake, and
tests/training/test_private_apis.py checks each use.
"""

import re
from typing import Any

from tensorflow.python.framework import convert_to_constants


def freeze_variables(traced: Any) -> Any:
    """A concrete function with its variables turned into constants.

    LiteRT's converter does not see Keras 3's variables, and would leave them unset.
    """
    return convert_to_constants.convert_variables_to_constants_v2(traced)


def unsupported_ops(error: Exception) -> list[str]:
    """The operations that LiteRT lacks, read from the text of the converter's error."""
    return sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
