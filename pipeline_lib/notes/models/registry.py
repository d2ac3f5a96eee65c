"""The models that a notes study may name."""

from pipeline_lib.notes.models import networks, ngram
from pipeline_lib.study.models import ENSEMBLE, ModelSettings

SEQUENCE_NETWORKS = ["cnn2", "cnn3", "lstm1", "lstm2", "gru1", "gru2"]
SEQUENCE_NETWORKS += ["cnn_lstm1", "cnn_lstm2", "cnn_gru1", "cnn_gru2"]
MODELS: dict[str, type[ModelSettings]] = {
    "cnn": networks.CnnSettings,
    "ngram": ngram.NgramSettings,
    "transformer": networks.TransformerSettings,
    "cnn1": networks.PaperCnnSettings,
    **dict.fromkeys(SEQUENCE_NETWORKS, networks.SequenceSettings),
    ENSEMBLE: ModelSettings,
}
