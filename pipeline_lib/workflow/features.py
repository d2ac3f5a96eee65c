"""A population's features as a matrix, for use outside the pipeline."""

from datetime import date

import pyarrow as pa
from scipy import sparse

from pipeline_lib.kinds.stages import training_data_for
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.workflow.build import build_valid


def feature_matrix(
    study: BaseStudy, population: str, engine: Engine, as_of: date | None
) -> tuple[pa.Table, sparse.csr_matrix, list[str]]:
    """The rows, their features, and the features' names. The vocabulary is fitted on `train`."""
    development = build_valid(study, study.development, engine, as_of)
    own = (
        development
        if population == study.development
        else build_valid(study, population, engine, as_of)
    )
    with engine.workspace.local_scratch() as folder:
        # With no network among the models, no word vectors are trained.
        data = training_data_for(study.model_copy(update={"models": {}}), development, folder)
        data.fit_encoder().save(folder)
        rows, inputs = data.encode(own)
        return rows, data.encoder.matrix(inputs), data.encoder.feature_names
