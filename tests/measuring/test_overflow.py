import os
import platform
import subprocess
import sys

import pytest


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="the limit is for x86 CPUs"
)
def test_with_avx2_alone_only_weights_of_seven_bits_are_exact():
    code = "import course_utils as cu; print(cu.int8_is_exact(), cu.int8_is_exact(weight=63))"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=limited, text=True)
    assert printed == "False True\n"
