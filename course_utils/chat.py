"""Chat with the model of chapter 13: python chat.py [QUESTION]

It stands alone, and needs only OpenVINO, NumPy and tokenizers. It looks for model.xml, model.bin,
tokenizer.json and config.json in its own folder. Without a QUESTION, it reads one from each line.
"""

import argparse
import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino as ov

ON_X86 = {"KV_CACHE_PRECISION": "u8", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}
ON_ARM = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(2**64 - 1)}
SETTINGS = ON_ARM if platform.machine().lower() in ("arm64", "aarch64") else ON_X86
FILES = ("model.xml", "model.bin", "tokenizer.json", "config.json")
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"  # as in training
CHUNK = 1024  # tokens in one call at most, which bounds the memory of a long prefill
LIMIT = 256  # tokens in one answer at most, by default


class TooLong(ValueError):
    """The question does not fit into the model's context. The conversation is as it was."""


def guess(text: list[int], prompt_length: int) -> list[int]:
    """What followed the last tokens in the prompt. The longer the match, the more of it."""
    places, guesses = list(range(1, prompt_length)), []
    for length in range(1, 8):  # keep the places before which the last `length` tokens stood too
        places = [n for n in places if n >= length and text[n - length] == text[-length]]
        if places and length >= 4:
            guesses = text[places[-1] : places[-1] + length]
    return guesses


class Decoder:
    """The model, compiled for any number of tokens, and with static shapes for a single one."""

    def __init__(self, xml: Path) -> None:
        core = ov.Core()
        core.set_property({"ENABLE_MMAP": False})  # or new files would change the running model
        model = core.read_model(xml)
        self.for_many = core.compile_model(model, "CPU", SETTINGS).create_infer_request()
        model.reshape({"input_ids": [1, 1], "position_ids": [1, 1], "beam_idx": [1]})
        self.for_one = core.compile_model(model, "CPU", SETTINGS).create_infer_request()
        self.active = self.for_many  # the request that holds the KV cache
        self.mask: list[int] = []  # 1 for each token in that cache, or 0 for a wrong guess
        self.rows = 1  # the most rows of logits that the model has given in one call

    def read(self, tokens: list[int]) -> np.ndarray:
        """Add tokens to the text. Returns the logits after each of the last few."""
        wanted = self.for_one if len(tokens) == 1 else self.for_many
        if self.mask and wanted is not self.active:
            cache = {variable.name: variable for variable in self.active.query_state()}
            for variable in wanted.query_state():
                variable.state = cache[variable.name].state
        positions = sum(self.mask) + np.arange(len(tokens))
        self.active, self.mask = wanted, self.mask + [1] * len(tokens)
        arrays = (np.array([row], np.int64) for row in (tokens, self.mask, positions))
        # Not `infer`: with one thread it hides an error, and returns the previous result.
        wanted.start_async([*arrays, np.zeros(1, np.int32)])
        wanted.wait()
        logits = wanted.results[0]
        logits = logits.reshape(-1, logits.shape[-1])
        self.rows = max(self.rows, len(logits))
        return logits

    def continue_text(self, text: list[int], guesses: list[int]) -> list[int]:
        """The guesses that the model would have written itself, and one token more."""
        unread = text[sum(self.mask) :]
        while len(unread) > CHUNK:
            self.read(unread[:CHUNK])
            unread = unread[CHUNK:]
        guesses = guesses[: self.rows - 1]  # each needs a row to judge it
        chosen = self.read(unread + guesses)[-1 - len(guesses) :].argmax(axis=1).tolist()
        right = next((n for n, token in enumerate(guesses) if token != chosen[n]), len(guesses))
        for place in range(len(guesses) - right):
            self.mask[-1 - place] = 0
        return chosen[: right + 1]


class Conversation:
    """One user's conversation."""

    def __init__(self, folder: Path) -> None:
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}. Chapter 13 makes them.")
        config = json.loads((folder / "config.json").read_bytes())
        self.context = config["max_position_embeddings"]
        self.start, self.end = config["bos_token_id"], config["eos_token_id"]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.encode_special_tokens = True  # a user who types "<|im_end|>" ends nothing
        self.decoder = Decoder(folder / "model.xml")
        self.text = self._turn("system", SYSTEM)  # all tokens so far, up to the last end token
        self.was_cut = False  # did the last answer stop before its end token?

    def _turn(self, role: str, words: str) -> list[int]:
        """The chat template. The turn stays open: its end token comes with the next turn."""
        return [self.start, *self.tokenizer.encode(f"{role}\n{words}").ids]

    def reply(self, question: str, limit: int = LIMIT) -> Iterator[str]:
        """The answer, piece by piece, in at most `limit` tokens."""
        close = [self.end, *self.tokenizer.encode("\n").ids]
        added = [*close, *self._turn("user", question), *close, *self._turn("assistant", "")]
        room = self.context - len(self.text) - len(added)
        if room < 1:
            raise TooLong(
                f"With this question the conversation has {len(self.text) + len(added)} tokens, "
                f"and the model's context of {self.context} must hold the answer too. "
                "Shorten the question, or start again for a new conversation."
            )
        self.text += added
        return self._write(min(limit, room))

    def _write(self, limit: int) -> Iterator[str]:
        stream = DecodeStream(skip_special_tokens=True)  # one character may span several tokens
        self.was_cut, prompt_length = True, len(self.text)
        while self.was_cut and limit:
            found = guess(self.text, prompt_length)[: limit - 1]
            guesses = takewhile(lambda token: token != self.end, found)
            new = self.decoder.continue_text(self.text, list(guesses))
            if new[-1] == self.end:
                self.was_cut, new = False, new[:-1]
            self.text += new
            limit -= len(new)
            yield from (stream.step(self.tokenizer, token) or "" for token in new)


def typed_questions() -> Iterator[str]:
    with suppress(ImportError):  # Windows has none, and its console edits the line by itself
        import readline  # noqa: F401 (with it, input() knows the arrow keys and whole characters)
    print("Type a question, and press Enter. Ctrl+C ends the chat.")
    with suppress(EOFError):
        while True:
            yield input("> ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", metavar="QUESTION", nargs="*")
    parser.add_argument("--limit", type=int, default=LIMIT, help="the most tokens in one answer")
    options = parser.parse_args()
    if options.limit < 1:
        parser.error("--limit must be at least 1")
    asked = os.fsencode(" ".join(options.question)).decode(errors="replace")
    if options.question and not asked.strip():
        parser.error("the question is empty")
    try:
        conversation = Conversation(Path(__file__).parent)
    except (OSError, RuntimeError) as problem:
        sys.exit(str(problem))

    status = 0
    lines = [asked] if asked else typed_questions() if sys.stdin.isatty() else sys.stdin
    for question in filter(None, map(str.strip, lines)):
        try:
            for piece in conversation.reply(question, options.limit):
                print(piece, end="", flush=True)
        except TooLong as problem:
            print(problem, file=sys.stderr)
            status = 1
        else:
            print(flush=True)
            if conversation.was_cut:
                print("[Cut short by --limit, or by the end of the context.]", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # type: ignore[union-attr]
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
