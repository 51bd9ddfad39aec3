"""Real rclpy type support for packages that have no wheel, built once for each environment."""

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
from conformal_ros.offline.recordings.tracker_types import TRACKER_TYPES

AUTOWARE, TF, VISION = "autoware_perception_msgs", "tf2_msgs", "vision_msgs"
DEPENDENCIES = ["builtin_interfaces", "std_msgs", "geometry_msgs", "unique_identifier_msgs"]
# A type that the product does not know. It rides in vision_msgs, since each package costs a build.
_CUSTOM = {
    "Walker": "uint16 number; string kind; float32[2] place; float32[2] pace",
    "Walkers": "std_msgs/Header header; Walker[] walkers",
}
DEFINITIONS = {
    AUTOWARE: {n.rpartition("/")[2]: text for n, text in autoware_definitions(AUTOWARE).items()},
    TF: {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    VISION: {n: text.replace("; ", "\n") for n, text in (TRACKER_TYPES[VISION] | _CUSTOM).items()},
}

MANIFEST = """<package format="3">
<name>{}</name><version>0.0.0</version><description>For tests</description>
<maintainer email="maintainers@example.org">maintainers</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group></package>
"""


def cmake_lists(package):
    files = " ".join(f"msg/{name}.msg" for name in DEFINITIONS[package])
    return f"""cmake_minimum_required(VERSION 3.20)
project({package})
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
rosidl_generate_interfaces({package} {files}
  DEPENDENCIES {" ".join(DEPENDENCIES)})
ament_package()
"""


@functools.cache
def installed(package):
    """The folders of a package's Python module and of its libraries."""
    recipe = f"{DEFINITIONS[package]}{cmake_lists(package)}"
    root = Path(sys.prefix, "test_type_support", hashlib.sha256(recipe.encode()).hexdigest()[:12])
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "done").exists():
            build(package, root)
            (root / "done").touch()
    (module,) = (root / "install").glob(f"**/*-packages/{package}")
    return str(module.parent), str(root / "install/lib")


def environment(packages=(AUTOWARE,)):
    """The variables with which another process finds the packages."""
    folders = zip(*map(installed, packages), strict=True)
    return {
        name: os.pathsep.join(filter(None, [*ours, os.environ.get(name)]))
        for name, ours in zip(("PYTHONPATH", "LD_LIBRARY_PATH"), folders, strict=True)
    }


@functools.cache
def messages(package=AUTOWARE):
    """The module of message classes, loaded into this process."""
    modules, folder = installed(package)
    sys.path.append(modules)
    # The library path is read only at start-up, so load them by hand, dependencies first.
    libraries = Path(folder).glob("*.so")
    for library in sorted(libraries, key=lambda path: not re.search("generator_c", path.name)):
        if "generator_py" not in library.name:
            ctypes.CDLL(str(library))
    ctypes.CDLL(str(library.with_name(f"lib{package}__rosidl_generator_py.so")))
    return importlib.import_module(f"{package}.msg")


def build(package, root):
    source = root / "source"
    (source / "msg").mkdir(parents=True, exist_ok=True)
    for name, text in DEFINITIONS[package].items():
        (source / f"msg/{name}.msg").write_text(text)
    (source / "package.xml").write_text(MANIFEST.format(package))
    (source / "CMakeLists.txt").write_text(cmake_lists(package))
    env = {**os.environ, "AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    options = [f"-DPython3_EXECUTABLE={sys.executable}", f"-DCMAKE_INSTALL_PREFIX={root}/install"]
    options += ["-DBUILD_TESTING=OFF", "-DCMAKE_BUILD_TYPE=Release"]
    for command in (
        ["cmake", "-S", source, "-B", root / "build", *options],
        ["cmake", "--build", root / "build", "--target", "install", "-j", str(os.cpu_count())],
    ):
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
