"""Checks for 13_language_model. They run on a tiny model with random weights."""

from typing import Any

import numpy as np
import torch
import transformers
from transformers import TopPLogitsWarper

from ..mistakes import Answer, Mistake, require_close, require_equal, trying

VOCABULARY = 64
PAST_HINT = "Pass None in the first call, and after that the `present` of the call before."
KEEP_HINT = "Do not change the caller's data. Work on a copy."


def _tiny_model(layers: int = 2, key_value_heads: int = 2, head_dim: int = 8) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=key_value_heads,
        head_dim=head_dim,
        initializer_range=0.4,  # large weights, so that any slip changes the tokens
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return transformers.LlamaForCausalLM(config).eval().requires_grad_(False)


def _next_logits(model: Any, text: list[int]) -> np.ndarray:
    return model(torch.tensor([text]), use_cache=False).logits[0, -1].numpy()


def _greedy(model: Any, prompt: list[int], count: int) -> list[int]:
    """The slow and plain way, without a cache."""
    text = list(prompt)
    for _ in range(count):
        text.append(int(_next_logits(model, text).argmax()))
    return text[len(prompt) :]


class _Graph:
    """The `run` that a learner gets. It refuses inputs that do not fit, and notes each call."""

    rows: int | slice = -1  # of the logits

    def __init__(self, model: Any, case: str, most_calls: int, too_many: str) -> None:
        self.model, self.case, self.most_calls, self.too_many = model, case, most_calls, too_many
        self.calls: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def __call__(
        self, input_ids: Any, attention_mask: Any, position_ids: Any, past: Any = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        ids, mask, positions = (np.array(a) for a in (input_ids, attention_mask, position_ids))
        self._require_fitting(ids, mask, positions, past)
        self.calls.append((ids, mask, positions))
        tensors = [torch.from_numpy(array) for array in past or []]
        cache: Any = transformers.DynamicCache(zip(tensors[::2], tensors[1::2], strict=True))
        inputs = [torch.from_numpy(array).long() for array in (ids, mask, positions)]
        logits = self.model(*inputs, cache).logits[:, self.rows].numpy()
        return logits, [t.numpy() for layer in cache.layers for t in (layer.keys, layer.values)]

    def _require_fitting(
        self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray, past: Any
    ) -> None:
        call = f"{self.case}, call {len(self.calls) + 1}"
        if len(self.calls) == self.most_calls:
            raise Mistake(call, "one more call", f"at most {self.most_calls}", self.too_many)
        if ids.ndim != 2 or ids.size == 0:
            hint = "input_ids has a batch axis, and at least one token."
            raise Mistake(f"{call}: the shape of input_ids", ids.shape, "(batch, new)", hint)
        cached = past[0].shape[2] if past else 0
        read = sum(earlier.shape[1] for earlier, _, _ in self.calls)
        require_equal(f"{call}: the tokens in `past`", cached, read, PAST_HINT)
        require_equal(
            f"{call}: the shape of attention_mask",
            mask.shape,
            (len(ids), cached + ids.shape[1]),
            "The mask covers the tokens in the cache, and the new ones.",
        )
        hint = "Give one position for each new token."
        require_equal(f"{call}: the shape of position_ids", positions.shape, ids.shape, hint)

    def require_consecutive_positions(self) -> None:
        real = self.calls[-1][1].astype(bool)
        for row, positions in enumerate(np.hstack([call[2] for call in self.calls])):
            used = positions[real[row]].tolist()
            require_equal(
                f"{self.case}: the positions of the real tokens in row {row}, over all calls",
                used,
                list(range(len(used))),
                "A token's position is the number of real tokens before it in its own text.",
            )


def _as_lists(result: Any) -> Any:
    return None if result is None else np.asarray(result).tolist()


def decode(answer: Answer) -> None:
    model = _tiny_model()
    prompt = [5, 17, 40, 9, 33, 21, 60]
    free = _greedy(model, prompt, 8)
    never = next(token for token in range(VOCABULARY) if token not in free + prompt)
    in_prompt = next(token for token in prompt if token not in free)
    inside = next(t for n in (3, 6) if (t := _greedy(model, prompt[:n], 1)[0]) not in free)
    pieces = "Take a new token only after the last piece of the prompt."
    cases = [
        (6, never, 16, "Return only the new tokens, and exactly `limit` of them."),
        (6, never, 3, pieces),
        (3, never, 1, pieces),
        (8, free[4], 7, "Stop at the end token, and do not return it."),
        (8, free[0], 4, "The very first new token may be the end token."),
        (4, in_prompt, 1, "An end token inside the prompt does not stop anything."),
        (4, inside, 3, pieces),
        (0, never, 16, "With limit=0 there is no new token. Test the limit before you append."),
        (1, never, 2, "Return only the new tokens, and exactly `limit` of them."),
    ]
    for limit, end, chunk, hint in cases:
        case = f"prompt={prompt}, limit={limit}, end_token={end}, chunk={chunk}"
        run = _Graph(model, case, len(prompt) + limit, "Stop after `limit` new tokens.")
        given = list(prompt)
        with trying(case):
            result = _as_lists(answer(run, given, limit, end, chunk))
        require_equal(f"{case}: the prompt afterwards", given, prompt, KEEP_HINT)
        if run.calls and limit:
            longest = max(ids.shape[1] for ids, _, _ in run.calls)
            advice = "Read the prompt in pieces of at most `chunk` tokens, as large as possible."
            require_equal(f"{case}: the longest piece", longest, min(chunk, len(prompt)), advice)
            run.require_consecutive_positions()
            read = np.hstack([ids[0] for ids, _, _ in run.calls]).tolist()
            advice = f"Feed each token exactly once, in order. {pieces}"
            expected = (prompt + free)[: max(len(read), len(prompt))]
            require_equal(f"{case}: the tokens that the model read", read, expected, advice)
        target = free[: min(limit, free.index(end) if end in free else limit)]
        require_equal(case, result, target, hint)


def decode_batch(answer: Answer) -> None:
    model = _tiny_model()
    cases = [
        ([[5, 17, 40], [9, 33, 21]], 4, "Take the best token of each row, and feed it back."),
        ([[5, 17], [9, 33, 21, 60, 2, 11], [48]], 5, "The mask must hide only the padding."),
        ([[7, 0, 12, 30], [0, 3]], 3, "Make the mask from the lengths: 0 is also a real token."),
    ]
    together = "Put all prompts into one batch, with one call for each new token."
    for prompts, count, hint in cases:
        case = f"prompts={prompts}, count={count}"
        run = _Graph(model, case, count, together)
        with trying(case, {"inhomogeneous": "All rows need one length. Pad the shorter prompts."}):
            result = _as_lists(answer(run, [list(prompt) for prompt in prompts], count))
        for step, (ids, mask, _) in enumerate(run.calls):
            call = f"{case}, call {step + 1}"
            require_equal(f"{call}: the number of rows", len(ids), len(prompts), together)
            if not mask[:, -1].all():
                advice = "The logits come from the last column, so pad on the left."
                raise Mistake(f"{call}: the mask", mask, "1 in all of the last column", advice)
            require_equal(
                f"{call}: the number of ones in each row of the mask",
                mask.sum(axis=1).tolist(),
                [len(prompt) + step for prompt in prompts],
                hint if step == 0 else "The padding stays in the cache, so keep the mask's zeros.",
            )
        if run.calls:
            run.require_consecutive_positions()
        require_equal(case, result, [_greedy(model, prompt, count) for prompt in prompts], hint)


def tokens_that_fit(answer: Answer) -> None:
    cases = [
        ((1, 4, 8), 1, 4, 0, "Each token has a key and a value. Take their sizes from `config`."),
        ((3, 4, 8), 1, 2, 0, "Each layer has its own cache, and a number may have 2 bytes."),
        ((2, 1, 8), 1, 4, 0, "Several attention heads may share one key and one value."),
        ((2, 2, 16), 1, 1, 0, "A head's size is `head_dim`, which need not divide `hidden_size`."),
        ((2, 2, 8), 5, 4, 0, "Each conversation has its own cache."),
        ((2, 2, 8), 3, 4, -1, "Only whole tokens fit, so round down."),
    ]
    for sizes, conversations, bytes_per_number, spare, hint in cases:
        model = _tiny_model(*sizes)
        one = np.zeros((conversations, 1), np.int64)
        _, cache = _Graph(model, "", 1, "")(one, one + 1, one)
        for_one_token = sum(array.size for array in cache) * bytes_per_number
        memory = 120 * for_one_token + spare
        case = (
            f"{sizes[0]} layers, hidden size 32, 4 attention heads, {sizes[1]} key-value heads, "
            f"head_dim {sizes[2]}, conversations={conversations}, memory_bytes={memory}, "
            f"bytes_per_number={bytes_per_number}"
        )
        with trying(case):
            result = answer(model.config, conversations, memory, bytes_per_number)
        require_equal(case, result, memory // for_one_token, hint)


def probabilities(answer: Answer) -> None:
    three = np.log(np.array([0.2, 0.5, 0.3], np.float32))
    real = _next_logits(_tiny_model(), [5, 17, 40])
    plain = (
        "With these settings every token stays, also if rounding leaves the running sum just "
        "below 1. The result is the softmax, in the order of the logits."
    )
    cases = [
        (three, 1.0, 1.0, plain),
        (three, 1.0, 0.6, "Keep the token that crosses top_p. Then scale the sum back to 1."),
        (three, 0.5, 1.0, "Divide the logits by the temperature, before the softmax."),
        (three, 1.0, 0.1, "The likeliest token always stays."),
        (real, 2.0, 0.8, "Apply the temperature first, and top-p to the result."),
        (real + 30, 0.01, 0.9, "np.exp overflows. Subtract the largest logit first."),
    ]
    for logits, temperature, top_p, hint in cases:
        shown = "probabilities 0.2, 0.5, 0.3" if logits is three else f"{len(logits)} logits"
        case = f"{shown}, temperature={temperature}, top_p={top_p}"
        scores: Any = torch.from_numpy(logits)[None] / temperature
        no_text: Any = None
        target = TopPLogitsWarper(top_p)(no_text, scores).softmax(dim=1)[0].numpy()
        given = logits.copy()
        with trying(case):
            result = answer(given, temperature, top_p)
        require_close(case, result, target, hint, atol=1e-4)
        require_close(f"{case}: the logits afterwards", given, logits, KEEP_HINT, atol=0)

    case = "four equal logits, temperature=1.0, top_p=0.5: the result, sorted"
    with trying(case):
        result = np.sort(answer(np.zeros(4, np.float32), 1.0, 0.5))
    hint = "Two tokens reach 0.5 exactly, so the smallest set has two. Any two will do."
    require_close(case, result, [0, 0, 0.5, 0.5], hint, atol=1e-4)


def check_guesses(answer: Answer) -> None:
    model, prompt = _tiny_model(), [5, 17, 40, 9]
    token, *true = _greedy(model, prompt, 6)
    wrong = (true[1] + 1) % VOCABULARY
    after_wrong = _greedy(model, [*prompt, token, true[0], wrong], 1)[0]
    cases = [
        (true[:3], 3, "If all guesses are right, the last row still gives one more token."),
        ([], 0, "Without guesses, this is a plain decode step."),
        ([true[0] ^ 1, *true[1:3]], 0, "Row 0 judges the first guess."),
        ([*true[:2], true[2] ^ 1], 2, "The model's choice replaces the first wrong guess."),
        (
            [true[0], wrong, after_wrong],
            1,
            "Stop at the first wrong guess. Later ones do not count.",
        ),
    ]

    def after_reading(tokens: list[int], case: str) -> tuple[_Graph, list[np.ndarray]]:
        run = _Graph(model, case, 2, "Read the token and all guesses in one call.")
        run.rows = slice(None)
        return run, run([tokens], [[1] * len(tokens)], [range(len(tokens))])[1]

    for guesses, right, hint in cases:
        case = f"token={token}, guesses={guesses}, where greedy decoding would write {true}"
        run, past = after_reading(prompt, case)
        with trying(case, {"unpack": "Return two things: the tokens, and the cache."}):
            tokens, present = answer(run, token, list(guesses), past)
            lengths = [array.shape[2] for array in present]
            is_nested = np.ndim(tokens) > 1
        run.require_consecutive_positions()
        if is_nested:
            advice = "Each token must be one number. The logits have a batch axis: use logits[0]."
            raise Mistake(case, f"tokens of shape {np.shape(tokens)}", "a flat list", advice)
        require_equal(case, _as_lists(tokens), true[: right + 1], hint)
        _, wanted = after_reading([*prompt, token, *true[:right]], case)
        advice = "Keep the old tokens, `token` and the right guesses, in every array of the cache."
        sizes = [array.shape[2] for array in wanted]
        require_equal(f"{case}: the cache's lengths", lengths, sizes, advice)
        require_close(f"{case}: the cache", np.stack(present), np.stack(wanted), advice, atol=1e-3)
