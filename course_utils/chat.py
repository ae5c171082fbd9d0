"""Chat with the model of chapter 13: python chat.py [QUESTION]

It stands alone, with the files in its own folder: tokenizer.json, config.json and the model. It
needs NumPy, tokenizers, and ONNX Runtime for model.onnx, or else OpenVINO for model.xml.
Without a QUESTION, it reads one from each line.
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

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

ON_X86 = {"KV_CACHE_PRECISION": "u8", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}
ON_ARM = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(2**64 - 1)}
SETTINGS = ON_ARM if platform.machine().lower() in ("arm64", "aarch64") else ON_X86
MODELS = (("model.onnx", "model.onnx.data"), ("model.xml", "model.bin"))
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


class InOnnxRuntime:
    """Its attention writes into a cache that has room for the whole context."""

    def __init__(self, file: Path, context: int) -> None:
        import onnxruntime as ort

        ort.disable_telemetry_events()  # on Windows, the variable above is not read
        # The weights are copied, or new files would change the running model.
        options, name = ort.SessionOptions(), f"{file.name}.data"
        weights = file.with_name(name).read_bytes()
        options.add_external_initializers_from_files_in_memory([name], [weights], [len(weights)])
        self.session = ort.InferenceSession(file.read_bytes(), options)
        self.binding, self.cache, self.length = self.session.io_binding(), [], 0
        self.binding.bind_output("logits")
        for port in self.session.get_inputs()[2:]:
            _, heads, _, size = port.shape
            self.cache.append(np.zeros((1, heads, context, size), np.float32))
            memory = ort.OrtValue.ortvalue_from_numpy(self.cache[-1])
            self.binding.bind_ortvalue_input(port.name, memory)
            self.binding.bind_ortvalue_output(port.name.replace("past", "present"), memory)

    def read(self, tokens: list[int]) -> np.ndarray:
        """Add tokens to the text. Returns the logits after each of the last few."""
        self.binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self.binding.bind_cpu_input("total", np.array([self.length + len(tokens)], np.int32))
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        self.length += len(tokens)
        return self.binding.get_outputs()[0].numpy()[0]

    def forget(self, count: int) -> None:
        self.length -= count


class InOpenVino:
    """The cache is the model's state. A token that must be forgotten is hidden by the mask."""

    def __init__(self, file: Path) -> None:
        import openvino as ov

        core = ov.Core()
        core.set_property({"ENABLE_MMAP": False})  # or new files would change the running model
        self.request = core.compile_model(file, "CPU", SETTINGS).create_infer_request()
        self.mask: list[int] = []

    @property
    def length(self) -> int:
        return sum(self.mask)

    def read(self, tokens: list[int]) -> np.ndarray:
        positions = self.length + np.arange(len(tokens))
        self.mask += [1] * len(tokens)
        arrays = (np.array([row], np.int64) for row in (tokens, self.mask, positions))
        # Not `infer`: with one thread it hides an error, and returns the previous result.
        self.request.start_async([*arrays, np.zeros(1, np.int32)])
        self.request.wait()
        return np.atleast_2d(self.request.results[0][0])

    def forget(self, count: int) -> None:
        self.mask[len(self.mask) - count :] = [0] * count


class Conversation:
    """One user's conversation."""

    def __init__(self, folder: Path) -> None:
        model = next((pair for pair in MODELS if (folder / pair[0]).is_file()), MODELS[0])
        files = (*model, "tokenizer.json", "config.json")
        if missing := [name for name in files if not (folder / name).is_file()]:
            raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}. Chapter 13 makes them.")
        config = json.loads((folder / "config.json").read_bytes())
        self.context = config["max_position_embeddings"]
        self.start, self.end = config["bos_token_id"], config["eos_token_id"]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.encode_special_tokens = True  # a user who types "<|im_end|>" ends nothing
        file = folder / model[0]
        self.decoder = (
            InOpenVino(file) if file.suffix == ".xml" else InOnnxRuntime(file, self.context)
        )
        self.text = self._turn("system", SYSTEM)  # all tokens so far, up to the last end token
        self.rows = 1  # the most rows of logits that the model has given in one call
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

    def _continue(self, guesses: list[int]) -> list[int]:
        """The guesses that the model would have written itself, and one token more."""
        decoder, guesses = self.decoder, guesses[: self.rows - 1]  # each needs a row to judge it
        while len(self.text) - decoder.length > CHUNK:
            decoder.read(self.text[decoder.length :][:CHUNK])
        logits = decoder.read(self.text[decoder.length :] + guesses)
        self.rows = max(self.rows, len(logits))
        chosen = logits[-1 - len(guesses) :].argmax(axis=1).tolist()
        right = next((n for n, token in enumerate(guesses) if token != chosen[n]), len(guesses))
        decoder.forget(len(guesses) - right)
        return chosen[: right + 1]

    def _write(self, limit: int) -> Iterator[str]:
        stream = DecodeStream(skip_special_tokens=True)  # one character may span several tokens
        self.was_cut, prompt_length = True, len(self.text)
        while self.was_cut and limit:
            found = guess(self.text, prompt_length)[: limit - 1]
            guesses = takewhile(lambda token: token != self.end, found)
            new = self._continue(list(guesses))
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
    except Exception as problem:  # the libraries' errors have no narrower class in common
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
