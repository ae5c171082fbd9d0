"""Whisper's first part: from 30 s of sound to the keys and values that the decoder attends to.

Run `onnx-verify encoder.py --out encoder_files` in this folder. Then go on with decoder.py.
"""

import torch
from transcribe import HERE, RATE, read_sound
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

NAME = "openai/whisper-tiny"
extractor = WhisperFeatureExtractor.from_pretrained(NAME)
whisper = WhisperForConditionalGeneration.from_pretrained(NAME).eval()


def keys_and_values(features: torch.Tensor) -> list[torch.Tensor]:
    """They are the same for every token, so they are computed here, and only once."""
    states = whisper.model.encoder(features).last_hidden_state
    layers = [layer.encoder_attn for layer in whisper.model.decoder.layers]
    parts = [linear(states) for one in layers for linear in (one.k_proj, one.v_proj)]
    return [part.unflatten(2, (layers[0].num_heads, -1)).transpose(1, 2) for part in parts]


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whisper, self.window = whisper, torch.hann_window(extractor.n_fft)
        self.filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32)

    def forward(self, sound: torch.Tensor) -> list[torch.Tensor]:
        """The log-mel spectrogram is in the graph. verify exports the stft as a convolution."""
        sizes = extractor.n_fft, extractor.hop_length
        spectrum = torch.stft(sound, *sizes, window=self.window, return_complex=True)[..., :-1]
        levels = (self.filters @ spectrum.abs() ** 2).clamp(min=1e-10).log10()
        return keys_and_values((levels.clamp(min=levels.max() - 8)[None] + 4) / 4)


def original(sound: torch.Tensor) -> list[torch.Tensor]:
    features = extractor(sound.numpy(), sampling_rate=RATE, return_tensors="pt")
    return keys_and_values(features.input_features)


speech = torch.from_numpy(read_sound(HERE / "speech.wav"))
subject = Encoder().eval()
inputs, other_inputs = {"sound": speech}, {"sound": speech.roll(RATE) / 2}
output_names = [f"cross_{number}" for number in range(2 * whisper.config.decoder_layers)]
