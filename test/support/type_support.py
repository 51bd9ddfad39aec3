"""Real rclpy type support for Autoware's messages, built once for each Python environment."""

import ctypes
import fcntl
import functools
import hashlib
import importlib
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

from conformal_ros.offline.recordings.definitions import autoware_definitions

PACKAGE = "autoware_perception_msgs"
DEPENDENCIES = ["builtin_interfaces", "std_msgs", "geometry_msgs", "unique_identifier_msgs"]
DEFINITIONS = {
    name.rpartition("/")[2]: text for name, text in autoware_definitions(PACKAGE).items()
}

MANIFEST = f"""<package format="3">
<name>{PACKAGE}</name><version>0.0.0</version><description>For tests</description>
<maintainer email="maintainers@example.org">maintainers</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group></package>
"""
CMAKE = f"""cmake_minimum_required(VERSION 3.20)
project({PACKAGE})
foreach(package ament_cmake rosidl_default_generators {" ".join(DEPENDENCIES)})
  find_package(${{package}} REQUIRED)
endforeach()
# The wheels' exports name include folders of the machine that built them.
get_property(targets DIRECTORY PROPERTY IMPORTED_TARGETS)
foreach(target ${{targets}})
  get_target_property(folders ${{target}} INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder ${{folders}})
    if(IS_ABSOLUTE ${{folder}} AND NOT EXISTS ${{folder}})
      list(REMOVE_ITEM folders ${{folder}})
      set_target_properties(${{target}} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${{folders}}")
    endif()
  endforeach()
endforeach()
include_directories({np.get_include()} {sysconfig.get_path("include")})
rosidl_generate_interfaces({PACKAGE} {" ".join(f"msg/{name}.msg" for name in DEFINITIONS)}
  DEPENDENCIES {" ".join(DEPENDENCIES)})
ament_package()
"""


@functools.cache
def environment():
    """The variables with which another process finds the package."""
    digest = hashlib.sha256(f"{DEFINITIONS}{CMAKE}".encode()).hexdigest()[:12]
    root = Path(sys.prefix, "test_type_support", digest)
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "done").exists():
            build(root)
            (root / "done").touch()
    (package,) = (root / "install").glob(f"**/*-packages/{PACKAGE}")
    libraries = [str(root / "install/lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    return {"PYTHONPATH": str(package.parent), "LD_LIBRARY_PATH": os.pathsep.join(libraries)}


@functools.cache
def messages():
    """The module of message classes, loaded into this process."""
    found = environment()
    sys.path.append(found["PYTHONPATH"])
    # The library path is read only at start-up, so load them by hand, dependencies first.
    libraries = Path(found["LD_LIBRARY_PATH"].split(os.pathsep)[0]).glob("*.so")
    for library in sorted(libraries, key=lambda path: not re.search("generator_c", path.name)):
        if "generator_py" not in library.name:
            ctypes.CDLL(str(library))
    ctypes.CDLL(str(library.with_name(f"lib{PACKAGE}__rosidl_generator_py.so")))
    return importlib.import_module(f"{PACKAGE}.msg")


def build(root):
    source = root / "source"
    (source / "msg").mkdir(parents=True, exist_ok=True)
    for name, text in DEFINITIONS.items():
        (source / f"msg/{name}.msg").write_text(text)
    (source / "package.xml").write_text(MANIFEST)
    (source / "CMakeLists.txt").write_text(CMAKE)
    env = {**os.environ, "AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    options = [f"-DPython3_EXECUTABLE={sys.executable}", f"-DCMAKE_INSTALL_PREFIX={root}/install"]
    options += ["-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=Release"]
    for command in (
        ["cmake", "-S", source, "-B", root / "build", *options],
        ["cmake", "--build", root / "build", "--target", "install", "-j", str(os.cpu_count())],
    ):
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
