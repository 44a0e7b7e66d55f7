"""Turn renditions into files, with the encoder where they need it."""

import hashlib
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from pydantic import JsonValue

from modelprint.methods.twins.exact import painting, pipelines
from modelprint.methods.twins.exact.pipelines import Pipeline
from modelprint.methods.twins.exact.renditions import FILTERS, Rendition
from modelprint.methods.twins.exact.scores import WITNESSES
from modelprint.methods.twins.exact.sites import site_files
from modelprint.methods.twins.schema import IntegrityFingerprint
from modelprint.methods.twins.source import EncoderSource
from modelprint.progress import Reporter

if TYPE_CHECKING:
    from modelprint.methods.twins.exact.placing import Placer


class Studio:
    def __init__(
        self, fingerprint: IntegrityFingerprint, reporter: Reporter, source: EncoderSource | None = None
    ) -> None:
        self.fingerprint, self.reporter, self.spec = fingerprint, reporter, fingerprint.input
        self.pairs = {pair.key: pair for pair in fingerprint.pairs}
        self.source = source
        self._crop = lru_cache(maxsize=8)(self._decode_crop)
        self._twins = 0

    @cached_property
    def placer(self) -> "Placer":
        from modelprint.methods.twins.exact.lens import Lens
        from modelprint.methods.twins.exact.placing import Placer

        assert self.source
        reading = self.fingerprint.reading
        assert reading
        return Placer(
            Lens(self.source.encoder, reading.scales, reading.normalisation), self._blend, self._strength
        )

    def file(self, rendition: Rendition) -> tuple[bytes, dict[str, JsonValue] | None]:
        """With what the record keeps of a new twin."""
        gaps, pair, frame = None, self.pairs[rendition.pair], rendition.pipeline.frame
        if rendition.blend:
            crop, gaps = self._on_a_line(rendition)
            picture, strength = painting.framed(crop, frame), self._strength
        else:
            assert pair.exact
            content, strength = pair.files[rendition.side], pair.exact.strength
            picture = (
                painting.stored_noise(content, self.spec, rendition.noise, strength, rendition.draw)
                if rendition.noise
                else painting.levels_of(content, self.spec)
            )
            picture = (
                picture
                if frame == self.spec
                else painting.framed(painting.crop_of(picture, self.spec), frame)
            )
            picture = picture[::-1] if rendition.pipeline.is_bgr else picture
        picture = painting.edited(picture, rendition, self.fingerprint.recipe.input_path, strength)
        file = painting.file_of(picture, frame)
        return file, None if gaps is None else {**gaps, "sha256": hashlib.sha256(file).hexdigest()}

    def for_a_sheet(self) -> list[Rendition]:
        """What a check with scores asks for under the stated preprocessing, and to rule out the others."""
        if not (reading := self.fingerprint.reading):
            return []
        frame, files = self.spec, list[Rendition]()
        exact = {key: pair.exact for key, pair in self.pairs.items() if pair.exact}
        sites = list(dict.fromkeys(one.site for one in exact.values()))[:WITNESSES]
        edits = ["ring", "margin", *(() if self.fingerprint.recipe.input_path else ("enlarged", *FILTERS))]
        for pipeline in pipelines.usual(frame, reading.others):
            for key, one in exact.items():
                own, is_stated = site_files(key, pipeline), pipeline == Pipeline(frame=frame)
                if one.normalisation == pipeline.normalisation:
                    files += own if is_stated else own[:2] * (one.site in sites)
                    edited = [own[0].but(edit=edit) for edit in edits]
                    repeats = [
                        file.but(draw=1) for file in (own[0], *edited) if file.edit in (None, "enlarged")
                    ]
                    files += (edited + repeats) * (is_stated and one.site in sites)
        return files

    @property
    def _strength(self) -> float:
        """Of near twins at a boundary."""
        assert self.fingerprint.reading
        return self.fingerprint.reading.typical.strength

    def _on_a_line(self, rendition: Rendition) -> tuple[np.ndarray, dict[str, float] | None]:
        if rendition.twin:
            self._twins += 1
            self.reporter.note(f"Placing twin {self._twins} at the application's boundary.")
            return self.placer.twin(rendition)
        crop = self.placer.dialled(rendition) if rendition.dial else self._blend(rendition)
        if rendition.noise == "near":
            crop = painting.with_noise(
                crop, self._strength, painting.generator(rendition.blend, rendition.draw)
            )
        return crop, None

    def _blend(self, rendition: Rendition) -> np.ndarray:
        assert rendition.blend
        ends = [self._crop(self.pairs[key].files[0]) for key in (rendition.pair, rendition.blend.other)]
        return painting.blended(ends, rendition)

    def _decode_crop(self, content: bytes) -> np.ndarray:
        return painting.crop_of(painting.levels_of(content, self.spec), self.spec)
