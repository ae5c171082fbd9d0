"""llama.cpp's side in language_benchmark.py: the same weights at Q8_0, behind llama-server."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
from language_sides import chapter

START_SECONDS = 60


def _interleaved(weight: np.ndarray, head_dim: int) -> np.ndarray:
    """transformers rotates row i of a head with row i + head_dim / 2; llama.cpp, with row i + 1."""
    halves = weight.reshape(-1, 2, head_dim // 2, weight.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weight.shape)


def write_gguf(model: Any, tokenizer_file: Path, file: Path) -> None:
    import gguf

    config, writer = model.config, gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    pieces = json.loads(tokenizer_file.read_bytes())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(pieces["vocab"], key=pieces["vocab"].get))
    writer.add_token_merges(pieces["merges"])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    for name, parameter in model.named_parameters():
        weight, new_name = parameter.detach().numpy(), names.get_name(name, [".weight"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = _interleaved(weight, config.head_dim)
        if weight.ndim == 2:
            writer.add_tensor(new_name, gguf.quantize(weight, q8_0), raw_dtype=q8_0)
        else:
            writer.add_tensor(new_name, weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class InLlama:
    port: int

    def _complete(self, prompt: list[int], count: int, **options: Any) -> dict[str, Any]:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        body = {"prompt": prompt, "n_predict": count, "top_k": 1, "samplers": ["top_k"]} | options
        connection.request("POST", "/completion", json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"llama-server answered {response.status}: {response.read()!r}")
        return json.load(response)

    def write(self, prompt: list[int], count: int) -> tuple[float, float]:
        """By the server's own clock, so that it is not charged for HTTP."""
        timings = self._complete(prompt, count, ignore_eos=True, cache_prompt=False)["timings"]
        if (timings["prompt_n"], timings["predicted_n"]) != (len(prompt), count):
            raise RuntimeError(f"llama-server did not do the work that was asked for: {timings}")
        return timings["prompt_ms"] / 1000, (timings["prompt_ms"] + timings["predicted_ms"]) / 1000

    def _loss(self, text: list[int], token: int) -> float:
        """The token is forced, and its probability is the one from before that. The cache holds
        all of `text` but its last token, so this is one decode step."""
        result = self._complete(text, 1, logit_bias=[[token, 1000]], n_probs=1, cache_prompt=True)
        return -result["completion_probabilities"][0]["logprob"]

    def perplexity(self, passages: list[list[int]]) -> float:
        losses = [self._loss(p[:n], p[n]) for p in passages for n in range(chapter.GIVEN, len(p))]
        return float(np.exp(np.mean(losses)))


@contextmanager
def in_llama(program: str, file: Path, threads: int) -> Iterator[InLlama]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        side = InLlama(probe.getsockname()[1])
    options = (
        f"--host 127.0.0.1 --port {side.port} --threads {threads} --ctx-size 4096 --parallel 1"
    )
    log = file.with_suffix(".log")
    with log.open("wb") as output:
        server = subprocess.Popen(
            [program, "--model", file, "--offline", *options.split()], stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                side.write([1], 1)
                break
            time.sleep(0.2)
        else:
            raise RuntimeError(f"it did not start:\n{log.read_text(errors='replace')[-1000:]}")
        yield side
    finally:
        server.kill()
        server.wait()
