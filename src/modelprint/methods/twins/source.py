"""The encoder that a fingerprint was made from, loaded when a check first needs it."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from modelprint.errors import ModelprintError, naming_extras
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.models.options import EncoderLike, LoadOptions, Preprocessing

if TYPE_CHECKING:
    from modelprint.models.encoder import Encoder
    from modelprint.models.recognisers import Head


@dataclass
class EncoderSource:
    fingerprint: IntegrityFingerprint
    given: EncoderLike | None  # in place of the one that the fingerprint names
    options: LoadOptions
    stack: ExitStack

    @cached_property
    @naming_extras()
    def encoder(self) -> "Encoder":
        from modelprint.models.encoder_loading import open_encoder

        made = self.fingerprint
        encoder = self.stack.enter_context(open_encoder(self._location(), self._stated(), self.options))
        if encoder.identity.digest != made.encoder.digest:
            raise ModelprintError(
                f"{encoder.identity.name} does not have the weights that the twins were made from; "
                "name the folder or revision that does"
            )
        if encoder.spec != made.input or (made.reading and len(encoder.views) != len(made.reading.scales)):
            raise ModelprintError(
                f"{encoder.identity.name} is not set up as it was for the twins; restore its config"
            )
        return encoder

    @cached_property
    def head(self) -> "Head":
        from modelprint.models.recognisers import load_head

        if not isinstance(location := self._location(), str | os.PathLike):
            raise ModelprintError("its head and tokenizer are read from a folder, not from a loaded model")
        return load_head(os.fspath(location), self.options, self.encoder.device)

    def _location(self) -> EncoderLike:
        from modelprint.models.encoder_loading import IN_MEMORY

        named = self.fingerprint.encoder
        if not self.given and named.name.endswith(IN_MEMORY):
            raise ModelprintError("the twins were made from a loaded model")
        revision = f"@{named.revision}" if named.revision and "@" not in named.name else ""
        return self.given or named.name + revision

    def _stated(self) -> Preprocessing:
        reading, spec = self.fingerprint.reading, self.fingerprint.input
        if not reading:
            return Preprocessing(seconds=spec.size / (spec.sample_rate or 1))
        size, crop = (None, None) if reading.is_published else (spec.size, spec.crop)
        mean, std = (
            (reading.normalisation.mean, reading.normalisation.std) if reading.normalisation else (None, None)
        )
        return Preprocessing(size=size, crop=crop, mean=mean, std=std, pooling=reading.pooling)
