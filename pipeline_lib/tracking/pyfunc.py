"""A predictor as an MLflow pyfunc. It carries our code as source files, so nothing is pickled."""

import threading
import traceback
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
import pyarrow as pa
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.serving import endpoint_for, load_predictor
from pipeline_lib.runtime.installation import copy_package, dependencies, pin
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.training.plugins import requirements_of

# Where MLflow puts the predictor's folder inside a model.
PREDICTOR = "data/predictor"
# Calls take turns: networks keep state between batches, and an engine sets the environment.
_PREDICTING = threading.Lock()


class _Pyfunc:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        if self.predictor.study.kind == "onset" and _is_in_spark_udf():
            raise InputError(
                "This model reads all the rows of a patient together, and `spark_udf` hands over "
                "rows in any batches. Use `cohortline score --engine spark`, or call `predict` in "
                "`groupBy(...).applyInPandas`, with each patient's rows in one group."
            )
        with _PREDICTING:
            frame = endpoint_for(self.predictor).predict(model_input)
        # A server writes the missing values of these types as null, and others as NaN.
        numbers = frame.select_dtypes("number")
        return frame.astype({name: "Float64" if name in numbers else "string" for name in frame})


def _is_in_spark_udf() -> bool:
    """MLflow gives a model no sign of it."""
    callers = (frame.f_code.co_qualname for frame, _ in traceback.walk_stack(None))
    return any(caller.startswith("spark_udf.") for caller in callers)


def _load_pyfunc(folder: str) -> _Pyfunc:
    """Stored models name this module, and MLflow this function, so neither may move."""
    return _Pyfunc(load_predictor(Path(folder)))


def save_pyfunc(predictor: Path, model: Model, folder: Path) -> None:
    loaded = load_predictor(predictor)
    example, optional, outputs = endpoint_for(loaded).signature()
    plugins = requirements_of(loaded.study.models[member].model for member in loaded.members)
    extras = loaded.study.extra_packages(loaded.members)
    signature = ModelSignature(
        Schema([ColSpec("string", name, required=name not in optional) for name in example]),
        Schema(
            [ColSpec("double" if f.type == pa.float64() else "string", f.name) for f in outputs]
        ),
    )
    code = predictor.with_name("pipeline_lib")
    copy_package("pipeline_lib", code)
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module=__name__,
        data_path=str(predictor),
        code_paths=[str(code)],
        mlflow_model=model,
        signature=signature,
        input_example=example,
        pip_requirements=_pinned_requirements() + [pin(name) for name in extras] + plugins,
    )


def _pinned_requirements() -> list[str]:
    """Our dependencies as installed. Not `cohortline` itself, which is on no package index."""
    try:
        needed = dependencies()
    except PackageNotFoundError:
        return []  # run from a checkout that was never installed
    return [pin(one.name) for one in needed]
