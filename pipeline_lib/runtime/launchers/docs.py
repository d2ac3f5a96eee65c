"""What Airflow's pages say of the DAGs, their tasks and their parameter."""

AS_OF = (
    "A day such as 2019-01-31. Records from that day on are hidden, as if the run took place then. "
    "Leave it empty for the run's own date."
)
_SHARED = f"""
Each task's log ends with what it decided and why, and its **MLflow** link leads to the details.
Bad input fails a task at once, with the cause as its error. Mend the files or the study, and clear
the task. If the study has changed, a new run then takes this one's place.

**as_of**: {AS_OF}
"""
DAG_DOCS = {
    "retrain": "Builds the tables, trains the models, and registers the best as a new version. If "
    "that passes the gate's checks, it becomes the champion: the version that scores. `promote` is "
    "skipped if the champion has not changed, and its log says why.\n" + _SHARED,
    "score": "Scores each population with the champion, and follows up the scores that were "
    "published before. It runs on its schedule, and whenever there is a new champion. The log of "
    "`confirm` says where the scores are, and how many.\n" + _SHARED,
}
TASK_DOCS = {
    "start": "Checks the parameters, and fixes the study and the as-of date for the whole run.",
    "build": "Turns a population's records into tables, and counts who is left out and why.",
    "prepare": "Fits the vocabulary. It is skipped, with the training, if a version has the same "
    "tables and settings already.",
    "train": "Fits and calibrates one model. After a failure it goes on from where it stopped.",
    "evaluate": "Chooses the best model, measures all on the test patients and on each external "
    "population, and writes the report.",
    "register": "Registers the best model as a new version.",
    "gate": "Judges the version, alone and beside the champion. If it passes every check it "
    "becomes the champion, and otherwise the challenger.",
    "promote": "Tells the scoring DAG of a new champion. It is skipped if there is none.",
    "pin": "Looks up the champion, so that every population gets the same version.",
    "score": "Scores everyone eligible and publishes the file, unless the population has drifted "
    "from the training data.",
    "follow_up": "Measures earlier scores against the outcomes since. It fails if a metric is "
    "clearly outside the study's `scoring.alerts`.",
    "confirm": "Checks that every population was scored, and says where the scores are.",
    "catalog_tables": "Registers this run's tables in Glue.",
    "catalog_scores": "Registers each population's scores in Glue.",
}
