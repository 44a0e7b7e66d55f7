"""A model's tokens, spelt alike whatever its tokenizer, from whichever file holds them."""

import base64
import json
from collections.abc import Iterable, Mapping

from modelprint.checkpoints.folders import Folder

Vocabulary = dict[str, int]  # a token that starts a word starts with a space


def read(folder: Folder) -> Vocabulary:
    """Empty if there is no such file."""
    if text := folder.document("tokenizer.json"):
        tokens = json.loads(text)["model"]["vocab"]
        return spelt(tokens) if isinstance(tokens, dict) else listed(token for token, _ in tokens)
    if text := folder.document("vocab.json"):
        return spelt(json.loads(text))
    if text := folder.document("vocab.txt"):
        return listed(line.decode(errors="replace") for line in text.splitlines())
    for name in ("tokenizer.model", "spiece.model", "tiktoken.model", "qwen.tiktoken"):
        if text := folder.document(name):
            return _tiktoken(text) if text.split(b"\n")[0].rstrip().endswith(b" 0") else _sentencepiece(text)
    return {}


def listed(tokens: Iterable[str]) -> Vocabulary:
    return spelt({token: index for index, token in enumerate(tokens)})


def spelt(tokens: Mapping[str, int]) -> Vocabulary:
    """WordPiece marks the pieces that go on with a word; the others mark those that start one."""
    if 10 * sum(token.startswith("##") for token in tokens) > len(tokens):
        return {token[2:] if token.startswith("##") else f" {token}": int(i) for token, i in tokens.items()}
    return {f" {token[1:]}" if token[:1] in ("Ġ", "▁") else token: int(i) for token, i in tokens.items()}


def _tiktoken(text: bytes) -> Vocabulary:
    lines = filter(None, map(bytes.split, text.splitlines()))
    return {base64.b64decode(token).decode(errors="replace"): int(index) for token, index in lines}


def _sentencepiece(text: bytes) -> Vocabulary:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_proto=text)
    return listed(model.id_to_piece(list(range(len(model)))))
