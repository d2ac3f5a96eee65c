"""`archive`: Cohortline and its libraries in one file, for a cluster that has its own Spark."""

import shutil
import subprocess
import sys
import tarfile
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.utils import canonicalize_name

from pipeline_lib.commands import Output
from pipeline_lib.errors import InputError
from pipeline_lib.runtime.installation import copy_package, dependencies, pin
from pipeline_lib.runtime.storage import as_path, replacing

ENGINES = {"pyspark-client", "pysail"}


def requirements(left_out: list[str], pinned: bool) -> list[str]:
    by_name = {str(canonicalize_name(one.name)): one for one in dependencies()}
    unwanted = {str(canonicalize_name(name)) for name in left_out}
    if unknown := unwanted - by_name.keys():
        raise InputError(f"--without {min(unknown)}: Cohortline has no such dependency.")
    return [
        pin(name) if pinned else str(requirement)
        for name, requirement in by_name.items()
        if name not in ENGINES | unwanted
    ]


def archive(options: Namespace) -> Output:
    if not options.out.endswith(".tar.gz"):
        raise InputError(f"--out {options.out} must end in .tar.gz, or Spark will not unpack it.")
    if not (python := shutil.which(options.python or sys.executable)):
        raise InputError(f"--python {options.python}: there is no such program.")
    # The versions that are installed here may have no build for another Python.
    wanted = requirements(options.without, pinned=not options.python) + options.add
    out = as_path(options.out)
    with TemporaryDirectory() as private, replacing(out) as draft:
        folder = Path(private, "packages")  # readable by whoever runs the cluster's tasks
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
        if subprocess.run([*pip, "--target", folder, *wanted], stdout=sys.stderr).returncode:
            raise InputError("pip could not install the libraries, for the reason above.")
        for name in ("pipeline_lib", "cohortline"):
            copy_package(name, folder / name)
        with tarfile.open(draft, "w:gz", compresslevel=1) as packed:
            packed.add(folder, ".")
        size = draft.stat().st_size
    return {"out": str(out), "bytes": size}, f"Wrote {out}, {size / 1e6:,.0f} MB."
