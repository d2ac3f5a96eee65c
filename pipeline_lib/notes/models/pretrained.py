"""Fetches a Hugging Face encoder, and stores it whole, so that a model needs no network."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from pipeline_lib.errors import InputError

try:
    import transformers
    from tokenizers import Tokenizer
except ImportError:
    raise InputError(
        'The model `transformer` needs that extra: pip install ".[transformer]"'
    ) from None

# It would list each weight of the pretraining head that is left behind.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# A tokenizer drops spaces, which end a section or a clause of Chinese.
_BREAK = re.compile(r"(?<=[\u4e00-\u9fff]) (?=\w)|(?<=\w) (?=[\u4e00-\u9fff])")
OVERLAP = 1 / 8  # of a window with the next


@dataclass(frozen=True)
class Pretrained:
    """All of an encoder but its weights."""

    config: Any
    tokenizer: Tokenizer  # cuts a text into windows

    @classmethod
    def fetch(cls, name: str, layers: int | None, window: int) -> tuple[Self, nn.Module]:
        """By name or folder, with its first `layers`. No code that comes with it is run."""
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            _cut_down(config, name, layers)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            encoder, loading = transformers.AutoModel.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"The encoder '{name}' cannot be loaded. Name a model on Hugging Face, or a folder "
                f"that `save_pretrained` wrote. {str(error).strip().splitlines()[0]}"
            ) from error
        # The library goes on with random weights, or with a tokenizer that knows no word.
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise InputError(f"The encoder '{name}' lacks weights, such as {missing[0]}.")
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"The encoder '{name}' lacks its tokenizer.json or vocab.txt.")
        positions = getattr(config, "max_position_embeddings", window)
        window = min(window, positions, tokenizer.model_max_length)
        cutter = tokenizer.backend_tokenizer
        cutter.no_padding()
        cutter.enable_truncation(window, stride=int(window * OVERLAP))
        return cls(config, cutter), encoder

    def blank_encoder(self) -> nn.Module:
        return transformers.AutoModel.from_config(
            self.config, dtype=torch.float32, trust_remote_code=False
        )

    def windows(self, texts: Sequence[str]) -> list[list[Tensor]]:
        encodings = (self.tokenizer.encode(_BREAK.sub(",", text) or ",") for text in texts)
        return [
            [torch.tensor(window.ids, dtype=torch.int32) for window in [one, *one.overflowing]]
            for one in encodings
        ]

    def to_json(self) -> bytes:
        config = json.loads(self.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)  # a model may be handed on
        return json.dumps({"config": config, "tokenizer": self.tokenizer.to_str()}).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        stored = json.loads(text)
        config = transformers.AutoConfig.for_model(**stored["config"])
        return cls(config, Tokenizer.from_str(stored["tokenizer"]))


def _cut_down(config: Any, name: str, layers: int | None) -> None:
    if config.is_encoder_decoder:
        raise InputError(f"'{name}' has a decoder. Name an encoder, such as a BERT.")
    if layers and layers > config.num_hidden_layers:
        raise InputError(f"`layers` is {layers}, and '{name}' has {config.num_hidden_layers}.")
    if layers:
        config.num_hidden_layers = layers
        if kinds := getattr(config, "layer_types", None):
            config.layer_types = kinds[:layers]
