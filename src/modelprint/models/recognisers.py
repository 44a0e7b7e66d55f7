"""The head that is published with a speech encoder: a CTC layer, or a decoder such as Whisper's."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from modelprint.checkpoints.files import locate
from modelprint.errors import ModelprintError, first_line
from modelprint.models.borrowing import quiet_transformers
from modelprint.models.loading import NO_ADAPTER
from modelprint.models.options import LoadOptions

MOST_TOKENS = 24  # of a transcript; a decoder may babble on over noise


@dataclass(frozen=True)
class Head(ABC):
    """It turns frames [1, frames, features] into a transcript by a row of choices among tokens."""

    network: Any
    tokenizer: Any

    @abstractmethod
    def choices(self, frames: Tensor) -> list[int]: ...

    @abstractmethod
    def logits(self, frames: Tensor, choices: list[int], step: int) -> Tensor:
        """[tokens]: for one choice, after those before it."""

    @abstractmethod
    def text(self, choices: list[int]) -> str: ...


class _ByFrame(Head):
    def choices(self, frames: Tensor) -> list[int]:
        return list(self.network(frames)[0].argmax(1).tolist())

    def logits(self, frames: Tensor, choices: list[int], step: int) -> Tensor:
        logits: Tensor = self.network(frames[0, step])
        return logits

    def text(self, choices: list[int]) -> str:
        return str(self.tokenizer.decode(choices))


class _Decoder(Head):
    def choices(self, frames: Tensor) -> list[int]:
        with quiet_transformers(), warnings.catch_warnings(action="ignore"):
            written = self.network.generate(
                encoder_outputs=_encoded(frames), max_new_tokens=MOST_TOKENS, return_dict_in_generate=True
            )
        return list(written["sequences"][0].tolist())

    def logits(self, frames: Tensor, choices: list[int], step: int) -> Tensor:
        before = torch.tensor([choices[:step]], device=frames.device)
        logits: Tensor = self.network(encoder_outputs=_encoded(frames), decoder_input_ids=before).logits
        return logits[0, -1]

    def text(self, choices: list[int]) -> str:
        return str(self.tokenizer.decode(choices, skip_special_tokens=True))


def load_head(name: str, options: LoadOptions, device: torch.device) -> Head:
    trust = {"trust_remote_code": options.trust_remote_code}
    folder = locate(name, allow_pickle=options.allow_pickle, **trust).folder
    (saved, *_) = transformers.AutoConfig.from_pretrained(folder, **trust).architectures or [""]
    is_ctc = saved.endswith("ForCTC")
    if not is_ctc and not saved.endswith("ForConditionalGeneration"):
        raise ModelprintError(f"{name} comes without a head that transcribes")
    kind = transformers.AutoModelForCTC if is_ctc else transformers.AutoModelForSpeechSeq2Seq
    try:
        with quiet_transformers():
            model = kind.from_pretrained(
                folder, dtype=torch.float32, device_map=device, adapter_kwargs=NO_ADAPTER, **trust
            ).requires_grad_(False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **trust)
        return _ByFrame(model.lm_head, tokenizer) if is_ctc else _Decoder(model, tokenizer)
    except Exception as error:  # a bad file can raise anything
        raise ModelprintError(f"the head of {name} could not be loaded ({first_line(error)})") from error


def _encoded(frames: Any) -> BaseModelOutput:
    return BaseModelOutput(last_hidden_state=frames)
