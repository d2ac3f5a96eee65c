"""The dependencies, one of which needs this folder's path. The rest is in pyproject.toml."""

from pathlib import Path

from setuptools import setup

ROOT = Path(__file__).resolve().parent

setup(
    install_requires=[
        *(ROOT / "requirements.txt").read_text("utf-8").splitlines(),
        # With markers, so that a stored model does not list it: only training needs gensim.
        "gensim>=4.4,<5 ; python_version < '3.14'",
        f"gensim @ {(ROOT / 'tools/gensim').as_uri()} ; python_version >= '3.14'",
    ]
)
