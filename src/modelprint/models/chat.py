"""Show a prompt to a model as a user's message, and read the first word of its reply."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from modelprint.errors import ModelprintError, first_line
from modelprint.models.language import LanguageModel, Reducer
from modelprint.models.prefix_tree import Tokens

SEARCH_PERSONAS = ("You are a helpful assistant.", "Answer briefly, as the help desk of a bank.")
# The search never sees this one, so that the base's own score is that under an unknown system prompt.
CHECK_PERSONA = "You work for a town library. Help its visitors, and keep to the facts."
_MESSAGE, _REPLY = "MESSAGE0", "REPLY0"
# A model with no template is shown how a chat model would answer: with a word on the same topic.
_EXAMPLES = (
    "User: Reply with one word: river sail quay\nAssistant: Boat\n"
    f"User: Reply with one word: oven yeast crust\nAssistant: Bread\nUser: {_MESSAGE}\nAssistant: {_REPLY}"
)


class Frame(NamedTuple):
    """The text before a message, between it and the reply, and at the start of the reply's first token."""

    head: str
    tail: str
    space: str


def require_template(model: LanguageModel, advice: str) -> None:
    if not model.tokenizer.chat_template:
        raise ModelprintError(f"{model.name} has no chat template; {advice}")


def as_prompt(model: LanguageModel, message: str, system: str | None) -> str:
    """As a server renders one message. A template that refuses a system prompt raises an error."""
    turns = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": message}]
    try:
        text: str = model.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    except Exception as error:  # a template is a program
        raise ModelprintError(
            f"the chat template of {model.name} cannot be used ({first_line(error)}); repair it"
        ) from error
    return text.removeprefix(model.tokenizer.bos_token) if model.encode([""])[0] else text


def frame(model: LanguageModel, persona: str) -> Frame:
    text = _rendered(model, persona) if model.tokenizer.chat_template else _EXAMPLES
    head, _, rest = text.partition(_MESSAGE)
    tail = rest.partition(_REPLY)[0]
    if model.encode([""])[0]:  # `encode` adds the start token itself
        head = head.removeprefix(model.tokenizer.bos_token)
    return Frame(head, tail.rstrip(" "), " " * tail.endswith(" "))


def _rendered(model: LanguageModel, persona: str) -> str:
    """With a reply, so that whatever opens one, such as an empty thought, is in the text."""
    cause = "it drops the message or the reply"
    for opening in ([("system", persona), ("user", _MESSAGE)], [("user", f"{persona}\n\n{_MESSAGE}")]):
        turns = [{"role": role, "content": text} for role, text in (*opening, ("assistant", _REPLY))]
        try:
            text: str = model.tokenizer.apply_chat_template(turns, tokenize=False)
        except Exception as error:  # a template is a program, and some refuse a system prompt
            cause = first_line(error)
            continue
        if _REPLY in text.partition(_MESSAGE)[2]:
            return text
    raise ModelprintError(f"the chat template of {model.name} cannot be used ({cause}); repair it")


class InChat(LanguageModel):
    """For the search: reads each sequence as a message, and averages its results over the system prompts."""

    def __init__(self, model: LanguageModel, personas: Sequence[str] = SEARCH_PERSONAS) -> None:
        super().__init__(model.network, model.tokenizer, model.name)
        self.plain = model
        self.frames = list(dict.fromkeys(frame(model, persona) for persona in personas))
        self._around = [(model.encode([f.head.rstrip(" ")])[0], *self._bare([f.tail])) for f in self.frames]
        self._lead = " " * self.frames[0].head.endswith(" ")

    @property
    def first(self) -> "InChat":
        """Under one system prompt alone."""
        return InChat(self.plain, SEARCH_PERSONAS[:1])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._bare([self._lead + text for text in texts])

    def opening_tokens(self, words: Sequence[str]) -> list[int | None]:
        """Each word's token at the start of a reply; None where it takes several."""
        _, tail, space = self.frames[0]
        before, *whole = self._bare([tail, *(tail + space + word for word in words)])
        return [ids[-1] if ids[:-1] == before else None for ids in whole]

    def evaluate(
        self, sequences: Sequence[Tokens], reduce: Reducer, *, share_prefixes: bool = False
    ) -> Tensor:
        results = [
            self.plain.evaluate(_framed(sequences, *around), reduce, share_prefixes=share_prefixes)
            for around in self._around
        ]
        return torch.stack(results).mean(0)

    def gradients(self, sequences: Sequence[Tokens], loss: Reducer, last: int) -> Tensor:
        """Under one system prompt, which changes from step to step."""
        head, tail = self._around[zlib.crc32(str(sequences).encode()) % len(self._around)]
        return self.plain.gradients(_framed(sequences, head, tail), loss, last + len(tail))[:, :last]

    def seconds_per_token(self) -> float:
        """A message's tokens are about a third of those that must be computed."""
        return 3 * len(self.frames) * self.plain.seconds_per_token()

    def _bare(self, texts: Sequence[str]) -> list[list[int]]:
        start = len(self.plain.encode([""])[0])
        return [ids[start:] for ids in self.plain.encode(texts)]


def _framed(sequences: Sequence[Tokens], head: Tokens, tail: Tokens) -> list[Tokens]:
    return [[*head, *ids, *tail] for ids in sequences]
