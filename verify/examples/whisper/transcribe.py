"""From a WAV file to text, without PyTorch. Run these three commands in this folder:

    onnx-verify encoder.py --out encoder_files
    onnx-verify decoder.py --out decoder_files
    python transcribe.py speech.wav

The last one needs only scipy, tokenizers, and the requirements of those two folders.
verify covers one step of the decoder. The loop here does what `generate()` does.
"""

import json
import struct
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly
from tokenizers import Tokenizer

RATE, SECONDS = 16_000, 30
HERE = Path(__file__).parent


def read_sound(file: str | Path) -> np.ndarray:
    """One channel from -1 to 1, at Whisper's rate, and filled up with silence."""
    rate, samples = wavfile.read(file)
    if not 0 < len(samples) <= SECONDS * rate:
        raise ValueError(f"It lasts {len(samples) / rate:.1f} s. Whisper takes up to {SECONDS} s.")
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = (samples - float(limits.min)) / 2 ** (limits.bits - 1) - 1
    sound = resample_poly(samples.reshape(len(samples), -1).mean(axis=1), RATE, rate)
    return np.pad(sound, (0, SECONDS * RATE - len(sound))).astype(np.float32)


def load_transcriber() -> Callable[[np.ndarray], str]:
    from decoder_files.run_model import load as load_decoder
    from encoder_files.run_model import load as load_encoder

    encode, decode = load_encoder(), load_decoder()
    rules = json.loads((HERE / "generation.json").read_bytes())
    tokenizer = Tokenizer.from_file(str(HERE / "tokenizer.json"))
    languages = list(rules["lang_to_id"].values())

    def transcribe(sound: np.ndarray) -> str:
        cross = encode({"sound": sound})
        past = {name.replace("cross", "past"): part[:, :, :0] for name, part in cross.items()}

        def logits_after(token: int) -> np.ndarray:
            outputs = decode({"token": [[token]], **cross, **past})
            past.update({name: outputs[f"{name}_new"] for name in past})
            return outputs["logits"]

        # generate() detects the language, and then forces two more tokens.
        language = languages[logits_after(rules["decoder_start_token_id"])[languages].argmax()]
        prompt = [language, rules["task_to_id"]["transcribe"], rules["no_timestamps_token_id"]]
        logits = [logits_after(token) for token in prompt][-1]
        logits[rules["begin_suppress_tokens"]] = -np.inf
        text: list[int] = []
        for _ in range(rules["max_length"] - 1 - len(prompt)):
            logits[rules["suppress_tokens"]] = -np.inf  # such as brackets and musical notes
            if (token := int(logits.argmax())) == rules["eos_token_id"]:
                break
            text.append(token)
            logits = logits_after(token)
        return tokenizer.decode(text)

    return transcribe


if __name__ == "__main__":
    is_ready = (HERE / "encoder_files").is_dir() and (HERE / "decoder_files").is_dir()
    if not (is_ready and sys.argv[1:]):
        sys.exit(__doc__)
    transcribe = load_transcriber()
    for file in sys.argv[1:]:
        try:
            sound = read_sound(file)
        except (OSError, ValueError, struct.error) as error:
            sys.exit(f"Cannot use {file} as a WAV file. {error}")
        print(transcribe(sound).strip())
