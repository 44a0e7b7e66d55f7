"""The pieces of text from which the search builds a suffix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from modelprint.errors import ModelprintError
from modelprint.models.chat import InChat
from modelprint.models.language import LanguageModel

WHOLE_WORD = re.compile(r" [A-Za-z]+")
PRINTABLE = re.compile(r"[ -~]+")
MIN_PIECES = 32
MIN_LETTERS = 4


@dataclass(frozen=True)
class Vocabulary:
    """Pieces that are one token in every searched model, so that positions line up."""

    pieces: list[str]
    token_ids: list[list[int]]  # [model][piece]
    answers: dict[int, list[int]]  # the pieces that may be a probe's word, each with its token in every model

    def text(self, suffix: Sequence[int]) -> str:
        return "".join(self.pieces[piece] for piece in suffix)

    def resembling(self, word: str) -> list[int]:
        """The pieces that contain the start of `word`."""
        return [i for i, piece in enumerate(self.pieces) if echoes(piece, word)]


def echoes(text: str, word: str) -> bool:
    """Whether a model could reach `word` by copying from `text`."""
    return word.strip().lower()[:4] in text.lower()


def shared_vocabulary(models: Sequence[LanguageModel], *, whole_words: bool) -> Vocabulary:
    pattern = WHOLE_WORD if whole_words else PRINTABLE
    known = [spellings(model, pattern) for model in models]
    pieces = [piece for piece in known[0] if all(piece in other for other in known[1:])]
    if len(pieces) < MIN_PIECES:
        names = " and ".join(model.name for model in models)
        raise ModelprintError(
            f"only {len(pieces)} usable tokens are common to {names}; "
            "choose a --decoy whose tokenizer has English words"
        )
    token_ids = [[spelling[piece] for piece in pieces] for spelling in known]
    return Vocabulary(pieces, token_ids, _answers(models, pieces, token_ids))


def _answers(
    models: Sequence[LanguageModel], pieces: list[str], token_ids: list[list[int]]
) -> dict[int, list[int]]:
    """Ordinary words alone: names and page furniture are shared by models with the same data."""
    ordinary = {piece: i for i, piece in enumerate(pieces) if piece.islower() and len(piece) > MIN_LETTERS}
    chats = [model for model in models if isinstance(model, InChat)]
    if not chats:
        return {i: [ids[i] for ids in token_ids] for i in ordinary.values()}
    columns = zip(*(chat.opening_tokens(list(map(as_reply, ordinary))) for chat in chats), strict=True)
    found = ([token for token in column if token is not None] for column in columns)
    return {i: ids for i, ids in zip(ordinary.values(), found, strict=True) if len(ids) == len(models)}


def as_reply(piece: str) -> str:
    return piece.strip().capitalize()


def spellings(model: LanguageModel, pattern: re.Pattern[str]) -> dict[str, int]:
    tokenizer = model.tokenizer
    reserved = set(tokenizer.all_special_ids) | set(tokenizer.added_tokens_decoder)
    ids = [i for i in range(min(len(tokenizer), len(model.embeddings))) if i not in reserved]
    # Decoded after another token, as SentencePiece drops the first token's leading space.
    anchor = model.encode(["a"])[0][-1]
    start = len(tokenizer.decode([anchor]))
    texts = tokenizer.decode([[anchor, i] for i in ids], clean_up_tokenization_spaces=False)
    return {text[start:]: i for i, text in zip(ids, texts, strict=True) if pattern.fullmatch(text[start:])}
