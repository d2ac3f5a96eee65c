"""Cohortline from Python. For research; not a medical device.

import cohortline

study = cohortline.load("study.yaml")
study.cohort()
study.run().leaderboard
study.score("hospital")
"""

from cohortline.models import register_classifier, register_network
from cohortline.results import Features, Run
from cohortline.study import Study, load
from pipeline_lib import __version__
from pipeline_lib.errors import InputError

__all__ = [
    "Features",
    "InputError",
    "Run",
    "Study",
    "__version__",
    "load",
    "register_classifier",
    "register_network",
]
