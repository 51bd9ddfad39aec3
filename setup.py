"""Metadata lives here, not in pyproject.toml, since colcon and Humble's setuptools read it here."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "conformal_ros"
HERE = Path(__file__).resolve().parent  # `colcon build --symlink-install` runs a link to this file
MESSAGES = ["sensor", "trajectory", "nav", "visualization", "diagnostic"]
ROS_PACKAGES = [*(f"{name}-msgs" for name in MESSAGES), "std-srvs"]

setup(
    name=NAME,
    version=re.findall(r'__version__ = "(.*)"', (HERE / NAME / "__init__.py").read_text())[0],
    description="Calibrated regions around predicted trajectories, for ROS 2 planners",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            "py.typed",
            "storage/prior.npy",
            "demo/*.xml",
            "offline/report/scripts/*.js",
            "offline/report/templates/*.html",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"include/{NAME}", glob(f"include/{NAME}/*.hpp")),
        (f"share/{NAME}/launch", glob("launch/*.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=[
        # The node needs only these three.
        "numba>=0.55,<0.69,!=0.58.0",  # jit/ uses its private parts; 0.58.0 refuses numpy 1.21
        "numpy>=1.21.2",
        "pyyaml>=6",
        # The offline commands need the rest.
        "backports.zstd>=1; python_version < '3.14'",
        "jinja2>=3",
        "matplotlib>=3.5",
        "mcap>=1.1",
        "pandas>=1.5",
        "rosbags>=0.11.7,<0.12",  # earlier ones fail on some of rosbag2's own test bags
        "scikit-learn>=1.1",
        "scipy>=1.8",
        "tqdm>=4.57",
    ],
    extras_require={
        "ros": ["ros-rclpy[fastrtps]>=9.1,<10", *(f"ros-{name}" for name in ROS_PACKAGES)],
        "ros-jazzy": [f"ros-jazzy-{name}" for name in ("rclpy", "rmw-fastrtps-cpp", *ROS_PACKAGES)],
        "dask": ["dask[distributed]"],
        "test": [
            "build",
            "colcon-common-extensions",
            "crepes",
            "cyclonedds",
            "dask[distributed]",
            "hypothesis",
            "mapie",
            "playwright",
            "psutil",
            "pytest",
            "pytest-xdist",
            "shapely>=2",
            "sortedcontainers",
        ],
    },
    entry_points={
        "console_scripts": [f"conformal-ros = {NAME}.cli:main", f"conformal_node = {NAME}.cli:node"]
    },
    zip_safe=False,
)
