"""The settings of the discrete search. Importing this does not import PyTorch."""

from pydantic import Field

from modelprint.store.schema import Schema


class SearchSettings(Schema):
    steps: int = Field(default=18, ge=1)
    candidates: int = Field(default=24, ge=1)  # single-token changes tried in each step
    top_k: int = Field(default=64, ge=1)  # replacements that the gradient offers at each position
    late_bias: float = Field(default=0.5, ge=0)  # 0 picks positions uniformly; late ones cost less to try
    rank_bias: float = Field(default=1.0, ge=0)  # 0 picks among the top k uniformly
    equalise: bool = True  # rank replacements by direction alone
    momentum: float = Field(default=0.6, ge=0, lt=1)  # the weight of earlier gradients
    greedy: bool = True  # move only to improve; GCG always moves
    combine: int = Field(default=3, ge=0)  # runners-up to try together in the next step
    patience: int = Field(default=3, ge=1)  # steps without gain before a restart
    rechecks: int = Field(default=4, ge=1)  # candidates that the decoys see in each step
    goal: float | None = 0.7  # stop a probe at this loss
    batch: int = Field(default=16, ge=1)  # probes searched together
