"""Prints the seconds for one patient through a stored model: served.py MODEL THREADS"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
import mlflow.pyfunc

CALLS = 40
model = mlflow.pyfunc.load_model(sys.argv[1])
model.predict(patient := model.input_example.fillna(""))
with ThreadPoolExecutor(int(sys.argv[2])) as pool:
    started = time.perf_counter()
    assert all(len(answer) == 1 for answer in pool.map(model.predict, [patient] * CALLS))
    print((time.perf_counter() - started) / CALLS)
