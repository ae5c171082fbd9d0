"""Whisper's second part: one step of the decoder, with its KV cache as inputs and outputs.

Run `onnx-verify decoder.py --out decoder_files` in this folder. Then go on with transcribe.py.
"""

from typing import Any

import torch
from encoder import NAME, speech, whisper
from encoder import subject as encode
from transcribe import HERE
from transformers import AutoTokenizer, DynamicCache, EncoderDecoderCache

# transcribe.py reads these two files.
AutoTokenizer.from_pretrained(NAME).backend_tokenizer.save(str(HERE / "tokenizer.json"))
whisper.generation_config.to_json_file(HERE / "generation.json")


def cache_of(parts: list[torch.Tensor]) -> DynamicCache:
    return DynamicCache(zip(parts[::2], parts[1::2], strict=True))


class Decoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whisper = whisper

    def forward(self, token: torch.Tensor, cross: list[Any], past: list[Any]) -> list[torch.Tensor]:
        cache = EncoderDecoderCache(cache_of(past), cache_of(cross))
        # Without these states, the library skips cross-attention, with no warning. It reads none.
        unread = torch.zeros(1, 1, whisper.config.d_model)
        step = whisper.model.decoder(token, encoder_hidden_states=unread, cache=cache)
        layers = cache.self_attention_cache.layers
        present = [part for layer in layers for part in (layer.keys, layer.values)]
        return [whisper.proj_out(step.last_hidden_state[0, -1]), *present]


@torch.no_grad()
def inputs_after(tokens: list[int]) -> dict[str, Any]:
    """Real inputs: for the last of these tokens, with the cache of those before it."""
    cross = encode(speech)
    past = [part[:, :, :0] for part in cross]
    for token in tokens[:-1]:
        _, *past = subject(torch.tensor([[token]]), cross, past)
    return {"token": torch.tensor([tokens[-1:]]), "cross": cross, "past": past}


START = [50258, 50259, 50359, 50363]  # the start, English, "transcribe", and "no timestamps"
subject = Decoder().eval()
inputs, other_inputs = inputs_after(START), [inputs_after(START[:3]), inputs_after(START[:1])]
dynamic_shapes = {"past": [{2: "length"}] * len(inputs["past"])}
output_names = ["logits", *(f"past_{number}_new" for number in range(len(inputs["past"])))]
