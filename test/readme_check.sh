#!/usr/bin/env bash
# Usage: readme_check.sh PYTHON_VERSION PACKAGE...
# Runs the manual's pip line on a system Python that has those packages, and then runs a kernel.
set -euo pipefail
cd "$(dirname "$0")/.."
system=$(mktemp -d)
trap 'rm -rf "$system"' EXIT

# Not a virtual environment, in which `pip install --user` cannot shadow a package.
micromamba create -y -q -p "$system/usr" -c conda-forge "python=$1" pip
export XDG_CACHE_HOME=$system/cache PATH=$system/usr/bin:$PATH PYTHONUSERBASE=$system/local PIP_QUIET=2
python3 -m pip install pyyaml "${@:2}"
# As on Ubuntu 24.04. The pip of 22.04 does not know this file.
touch "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')/EXTERNALLY-MANAGED"
numpy=$(python3 -c 'import numpy; print(numpy.__file__)')

line=$(grep '^    .*pip install.*numba' docs/operations.md)
bash -ec "$line"

python3 - "$numpy" <<'END'
import sys

import numba
import numpy

from conformal_ros import Engine, RollingQuantile

assert numpy.__file__ == sys.argv[1], "pip replaced the system's numpy"
assert RollingQuantile(3).update([5, 1, 2, 3], alpha=0.5).tolist() == [5, 5, 2, 2]
print(f"numba {numba.__version__} works beside numpy {numpy.__version__}")
END
