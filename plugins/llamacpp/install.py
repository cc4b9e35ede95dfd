"""llama-cpp-python is compiled as it is installed."""

import os
import shutil
import sys

from crossfade.sdk import UserError


def requirements() -> list[str]:
    # On Windows the compiler is not on the PATH, and CMake finds it.
    compilers = ("c++", "g++", "clang++")
    if sys.platform != "win32" and not os.environ.get("CXX") and not any(map(shutil.which, compilers)):
        fix = "run xcode-select --install" if sys.platform == "darwin" else "install g++ or clang"
        raise UserError(f"llama.cpp is built from source, and there is no C++ compiler here. First {fix}.")
    return []
