"""Opens a stored model of either kind. That needs no engine."""

from typing import cast

from pipeline_lib.interfaces.endpoint import Endpoint
from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.notes import predictor as notes
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.onset import predictor as onset
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.serving.predictor import Predictor, read_description


def load_predictor(folder: AnyPath, description: str = "model.json") -> Predictor:
    model = read_description(folder / description)
    stored = model["study"]
    study = study_from_dict((onset if stored["kind"] == "onset" else notes).in_todays_keys(stored))
    # The casts forget the type of the inputs, which callers only pass from one part to another.
    if study.kind == "onset":
        return cast(Predictor, OnsetPredictor(folder, model, study))
    return cast(Predictor, NotesPredictor(folder, model, study))


def of_its_kind(predictor: object) -> OnsetPredictor | NotesPredictor:
    assert isinstance(predictor, OnsetPredictor | NotesPredictor)
    return predictor


def endpoint_for(predictor: Predictor) -> Endpoint:
    if isinstance(own := of_its_kind(predictor), OnsetPredictor):
        from pipeline_lib.onset.endpoint import OnsetEndpoint

        return OnsetEndpoint(own)
    from pipeline_lib.notes.endpoint import NotesEndpoint

    return NotesEndpoint(own)
