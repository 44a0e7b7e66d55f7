"""Run the base, the controls and the decoys on a suspect's lists, one model in memory at a time."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from modelprint.lineage.blend import View, measure
from modelprint.lineage.chats import Slot
from modelprint.lineage.vocabulary import WHOLE_WORD, spellings
from modelprint.models.language import LanguageModel
from modelprint.models.loading import find
from modelprint.models.options import LoadOptions
from modelprint.progress import Reporter
from modelprint.store.lineage import LineageFingerprint
from modelprint.store.record import PanelScores

SHORTLIST = 384


class Readers:
    def __init__(self, fingerprint: LineageFingerprint, options: LoadOptions, reporter: Reporter) -> None:
        self.fingerprint, self.reporter = fingerprint, reporter
        known = [
            fingerprint.base.model,
            *(control.model for control in fingerprint.controls),
            *fingerprint.decoys,
        ]
        reporter.note(
            "The residual test runs these models here, and downloads any that are missing: "
            f"{', '.join(model.name for model in known)}."
        )
        self.sources = [find(model, options) for model in known]

    def score(self, slots: Sequence[Slot]) -> PanelScores:
        contexts, views = [slot.context for slot in slots], []
        with self.reporter.stage("Scoring the replies", len(self.sources)) as advance:
            with self.sources[0].open() as model:
                base, words = _read(model, contexts, None)
                pieces = {index: piece for piece, index in spellings(model, WHOLE_WORD).items()}
                (comma,) = model.encode(["a,"])
                chosen = [
                    pieces.get(ids[len(comma)], "") for ids in model.encode([f"a,{s.word}" for s in slots])
                ]
            advance(1)
            for source in self.sources[1:]:
                with source.open() as model:
                    views.append(_read(model, contexts, words)[0])
                advance(1)
        runs = defaultdict(list)
        for control, view in zip(self.fingerprint.controls, views, strict=False):
            runs[control.run].append(view)
        return measure(
            slots, words, chosen, base, list(runs.values()), views[len(self.fingerprint.controls) :]
        )


def _read(
    model: LanguageModel, contexts: list[str], words: list[list[str]] | None
) -> tuple[View, list[list[str]]]:
    """The model's view of `words` [slots][words]; without them, of its own favourites."""
    vocabulary = spellings(model, WHOLE_WORD)
    pieces, ids = list(vocabulary), torch.tensor(list(vocabulary.values()), device=model.device)
    place = {piece: index for index, piece in enumerate(pieces)}
    wanted = None if words is None else torch.tensor([[place.get(word, -1) for word in row] for row in words])
    total = torch.zeros(len(pieces))

    def reduce(logits: Tensor, members: Tensor) -> Tensor:
        log_p = logits[:, ids].log_softmax(-1)  # [m, pieces], given that some word comes next
        columns = (
            log_p.topk(min(SHORTLIST, len(pieces))).indices if wanted is None else wanted[members].to(ids)
        )
        total.add_(log_p.sum(0).cpu())
        return torch.stack([log_p.gather(1, columns.clamp(min=0)), columns.float()], 1)

    here, found = model.evaluate(model.encode(contexts), reduce).unbind(1)
    columns = found.long()
    view = View(here.masked_fill(columns < 0, torch.nan).numpy(), (total / len(contexts))[columns].numpy())
    return view, words or [[pieces[column] for column in row] for row in columns.tolist()]
