"""A running Airflow, through its REST interface."""

from tests.integration.services import fetch, wait_for


class Airflow:
    def __init__(self, url):
        self.url = url
        self.token = wait_for(lambda: fetch(f"{url}/auth/token")["access_token"], "Airflow's API")

    def call(self, path, method="GET", body=None):
        return fetch(f"{self.url}/api/v2/{path}", method, body, self.token)

    def trigger(self, dag, **conf):
        return self.call(f"dags/{dag}/dagRuns", "POST", {"logical_date": None, "conf": conf})

    def finished(self, dag, count, state="success"):
        """The DAG's latest run and its tasks, once it has had so many runs and all have ended."""

        def ended():
            runs = self.call(f"dags/{dag}/dagRuns?order_by=id")["dag_runs"]
            assert len(runs) <= count
            return len(runs) == count and runs[-1]["state"] in ("success", "failed") and runs[-1]

        run = wait_for(ended, dag, 600)
        tasks = self.call(f"dags/{dag}/dagRuns/{run['dag_run_id']}/taskInstances")["task_instances"]
        assert run["state"] == state, {task["task_id"]: task["state"] for task in tasks}
        return run, {task["rendered_map_index"] or task["task_id"]: task for task in tasks}

    def outcome(self, run, task):
        place = f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances/{task}"
        return self.call(f"{place}/xcomEntries/outcome")["value"]
