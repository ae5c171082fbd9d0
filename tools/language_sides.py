"""The sides of language_benchmark.py that run in its own process."""

import copy
import itertools
import time
from dataclasses import dataclass, field
from functools import wraps
from types import SimpleNamespace
from typing import Any, Protocol

import course_utils  # noqa: F401 (it switches telemetry off)
from course_utils.exercises.chapter_code import definitions

import torch
import transformers

chapter: Any = definitions("13_language_model")


class Side(Protocol):
    def write(self, prompt: list[int], count: int) -> tuple[float, float]:
        """Write `count` greedy tokens. The seconds until the first, and until the last."""

    def perplexity(self, passages: list[list[int]]) -> float:
        """Measured token by token, through the same path and settings as `write`."""


@dataclass
class InGenerate:
    model: Any
    options: dict[str, Any] = field(default_factory=dict)
    caches: dict[int, Any] = field(default_factory=dict)  # by their fixed size

    def write(self, prompt: list[int], count: int) -> tuple[float, float]:
        moments: list[float] = []  # a streamer is given the prompt, and then what each call wrote
        clock = SimpleNamespace(put=lambda _: moments.append(time.perf_counter()), end=lambda: None)
        options = {"min_new_tokens": count, "streamer": clock, **self.options}
        if fitting := [size for size in self.caches if size >= len(prompt) + count]:
            options["cache"] = cache = self.caches[min(fitting)]
            cache.reset()
        start = time.perf_counter()
        if len(chapter.generate_in_torch(self.model, prompt, count, **options)) < count:
            raise RuntimeError("generate() stopped early, so its rate would be too high.")
        return moments[1] - start, moments[-1] - start

    def _losses(self, tokens: list[int]) -> torch.Tensor:
        result = self.model.generate(
            torch.tensor([tokens[: chapter.GIVEN]]),
            max_new_tokens=len(tokens) - chapter.GIVEN,
            prefix_allowed_tokens_fn=lambda _, text: [tokens[len(text)]],
            output_logits=True,  # as the model gave them, before the token was forced
            return_dict_in_generate=True,
        )
        logits, true = torch.cat(result.logits), torch.tensor(tokens[chapter.GIVEN :])
        return torch.nn.functional.cross_entropy(logits, true, reduction="none")

    def perplexity(self, passages: list[list[int]]) -> float:
        return float(torch.cat([self._losses(tokens) for tokens in passages]).mean().exp())


def in_torch_compile(model: Any) -> InGenerate:
    """As transformers advises: a cache of fixed size, and only the decode step compiled."""
    twin, step = copy.copy(model), torch.compile(model.forward, dynamic=False)

    @wraps(model.forward)  # generate() reads the signature
    def forward(input_ids: torch.Tensor, **others: Any) -> Any:
        return (step if input_ids.shape[1] == 1 else model.forward)(input_ids, **others)

    twin.forward = forward
    caches = {n: transformers.StaticCache(model.config, max_cache_len=n) for n in (576, 2112)}
    return InGenerate(twin, caches=caches)


@dataclass
class InDecoder:
    decoder: Any
    loop: Any

    def write(self, prompt: list[int], count: int) -> tuple[float, float]:
        start = time.perf_counter()
        self.decoder.reset()
        stream = itertools.islice(self.loop(self.decoder, prompt), count)
        moments = [time.perf_counter() for _ in stream]
        return moments[0] - start, moments[-1] - start

    def perplexity(self, passages: list[list[int]]) -> float:
        return chapter.perplexity(self.decoder, passages)
