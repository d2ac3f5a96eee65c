"""The models that an onset study may name."""

from pipeline_lib.onset.models import boosting, forest, logistic, networks
from pipeline_lib.study.models import ENSEMBLE, ModelSettings

SLICE_NETWORKS = ["bg", "cnn_1g", "cnn_lk", "bg_a", "dense_a", "cnn_1g_a", "cnn_lk_a"]
MODELS: dict[str, type[ModelSettings]] = {
    "savehr": networks.SavehrSettings,
    "logistic": logistic.LogisticSettings,
    "lightgbm": boosting.LightgbmSettings,
    "forest": forest.ForestSettings,
    "mlp": networks.MlpSettings,
    **dict.fromkeys(SLICE_NETWORKS, networks.SliceNetworkSettings),
    ENSEMBLE: ModelSettings,
}
