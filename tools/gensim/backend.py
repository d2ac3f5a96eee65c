"""Builds gensim for Python 3.14. Delete this folder once gensim publishes a wheel for it.

Its source release holds C from an old Cython, which no longer compiles. Without those files, its
own build writes them anew.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

VERSION = "4.4.0"


def _pip(command: str, *arguments: str | Path) -> None:
    options = ["--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)


def _replace(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    if not shutil.which("c++"):
        sys.exit("On Python 3.14 gensim is compiled. Install a C++ compiler, or use Python 3.13.")
    with TemporaryDirectory() as folder:
        _pip("download", "--no-binary=gensim", f"--dest={folder}", f"gensim=={VERSION}")
        source = Path(folder, f"gensim-{VERSION}")
        shutil.unpack_archive(f"{source}.tar.gz", folder, filter="data")
        for generated in [*source.rglob("*.c"), *source.rglob("*.cpp")]:
            generated.unlink()
        # The release lacks the source of this edit-distance search, which word2vec does not use.
        _replace(source / "setup.py", "('gensim.similarities.fastss',", "# ")
        _replace(source / "gensim/similarities/levenshtein.py", "raise utils.NO_CYTHON", "pass")
        _pip("wheel", f"--wheel-dir={wheel_directory}", source)
    return next(Path(wheel_directory).glob("gensim-*.whl")).name
