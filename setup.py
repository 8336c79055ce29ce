"""Builds the native core with CMake and ninja. torch is not needed: the core does not link it."""

import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext


class CMakeBuild(build_ext):
    def build_extensions(self) -> None:
        target = Path(self.get_ext_fullpath("gmapkit._native")).resolve()
        configure = [
            *("cmake", "-G", "Ninja", "--fresh"),
            *("-S", str(Path(__file__).resolve().parent), "-B", self.build_temp),
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={target.parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        subprocess.run(configure, check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


setup(
    packages=[*find_packages(include=["gmapkit*"]), "gmapkit.assets", "gmapkit_cli"],
    package_dir={"gmapkit": "gmapkit", "gmapkit_cli": "cli"},
    package_data={"gmapkit": ["py.typed", "*.pyi"], "gmapkit.assets": ["*"]},
    ext_modules=[Extension(f"gmapkit.{name}", sources=[]) for name in ("_native", "_mesh_native")],
    cmdclass={"build_ext": CMakeBuild},
)
