"""Reads a deployment's folder of studies for Airflow."""

from pathlib import Path

from croniter import croniter

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study, load_study

_PRESETS = {"@quarterly": "0 0 1 */3 *"}  # Airflow's own, which cron lacks


def cron_of(schedule: str) -> str:
    if not croniter.is_valid(cron := _PRESETS.get(schedule, schedule)):
        raise InputError(f"'{cron}' is neither a cron expression nor a preset such as @monthly")
    return cron


def read_studies(folder: str) -> tuple[dict[Path, Study], dict[str, str]]:
    """The good studies by file, and by name what is wrong with each of the others."""
    if not (paths := sorted(Path(folder).glob("[!.]*.y*ml"))):
        lack = "holds no study file" if Path(folder).is_dir() else "is no local folder"
        return {}, {"studies_folder": f"The deployment's `studies`, {folder}, {lack}."}
    studies: dict[Path, Study] = {}
    problems = {}
    for path in paths:
        try:
            study = load_study(path)
            if any(study.name == other.name for other in studies.values()):
                raise InputError("another study file has the same `name`")
            for schedule in filter(None, (study.schedule.retrain, study.schedule.score)):
                cron_of(schedule)
            studies[path] = study
        except Exception as error:
            problems[path.name] = str(error) if str(path) in str(error) else f"{path}: {error}"
    return studies, problems
