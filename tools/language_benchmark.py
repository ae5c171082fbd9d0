"""Race chapter 13's final model against generate() in float32, OpenVINO and llama.cpp.

llama.cpp takes part if `llama-server` is on PATH and the Python package `gguf` is installed.
"""

import argparse
import logging
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import harmonic_mean, mean
from typing import Any

import course_utils as cu

import nncf
import torch
import transformers
from language_llama import in_llama, write_gguf
from language_openvino import SplitDecoder
from language_sides import InDecoder, InGenerate, Side, chapter, in_torch_compile
from race import Figures, Result, race, run_benchmark

NEW_TOKENS, LONG_PROMPT, LONG_CONTEXT = 64, 512, 2000
Prompts = dict[str, list[int]]
VARIANTS = ("baseline_with_lookup", "baseline_compiled", "tuned_without_guessing")  # same weights
STEPS = (  # a side, and the same side without one step
    ("tuned_without_guessing", "in_place_float32"),
    ("openvino_float_mask", "openvino_boolean_mask"),
    ("openvino", "openvino_float_mask"),
    ("tuned_without_guessing", "openvino"),
)
MISSPELT = {
    "plastic": "plastik",
    "opposite": "oposite",
    "bubbles": "bubles",
    "minutes": "minuts",
    "pressure": "presure",
}


def quoting_questions() -> dict[str, str]:
    text = (cu.paths.ASSETS / "passages.txt").read_text(encoding="utf-8")
    _, lake, tyre, letter = text.strip().split("\n\n")
    for right, wrong in MISSPELT.items():
        tyre = tyre.replace(right, wrong)
    return {
        "summarise": f"Summarise this text.\n\n{lake}",
        "correct": f"Correct the spelling mistakes in this text.\n\n{tyre}",
        "extract": f"Quote the sentences of this letter that are about money.\n\n{letter}",
    }


def take_turn(side: Side, ordinary: Prompts, quoting: Prompts, text: list[int]) -> Figures:
    """An ordinary answer counts with its prefill, and a quoting one after its first token."""
    side.write(text[:20], 2)
    times = {name: side.write(prompt, NEW_TOKENS) for name, prompt in (ordinary | quoting).items()}
    rates = {name: NEW_TOKENS / times[name][1] for name in ordinary}
    rates |= {name: (NEW_TOKENS - 1) / (times[name][1] - times[name][0]) for name in quoting}
    long_first, _ = side.write(text[:LONG_PROMPT], 1)
    late_first, late_last = side.write(text[:LONG_CONTEXT], NEW_TOKENS)
    return {
        "tokens_per_s": harmonic_mean(rates[name] for name in ordinary),
        "quoting_tokens_per_s": harmonic_mean(rates[name] for name in quoting),
        "quoting_with_prefill_tokens_per_s": NEW_TOKENS / mean(times[name][1] for name in quoting),
        "first_token_ms": 1000 * mean(times[name][0] for name in ordinary),
        "long_first_token_ms": 1000 * long_first,
        "late_first_token_ms": 1000 * late_first,
        "late_tokens_per_s": (NEW_TOKENS - 1) / (late_last - late_first),
        **{f"{name}_tokens_per_s": rate for name, rate in rates.items()},
    }


def compare(sides: dict[str, Side], tokenizer: Any, rounds: int) -> Result:
    def as_prompts(questions: dict[str, str]) -> Prompts:
        return {name: chapter.as_prompt(tokenizer, text) for name, text in questions.items()}

    ordinary = as_prompts(dict(zip(("sky", "code", "cooking"), chapter.QUESTIONS, strict=True)))
    quoting, passages = as_prompts(quoting_questions()), chapter.read_passages(tokenizer)
    text = [token for passage in 2 * passages for token in passage]
    turns = {
        name: partial(take_turn, side, ordinary, quoting, text) for name, side in sides.items()
    }
    figures = ["tokens_per_s", "quoting_tokens_per_s", "quoting_with_prefill_tokens_per_s"]
    figures += ["long_first_token_ms", "late_tokens_per_s"]
    rivals = [("tuned", other) for other in sides if other != "tuned"]
    rivals += [pair for pair in STEPS if {*pair} <= {*sides}]
    pairs = [(figure, *pair) for figure in figures for pair in rivals]
    result = race(turns, "tokens_per_s", rounds, pairs)
    for name in [name for name in sides if name not in VARIANTS]:
        print(f"Measuring the perplexity of {name}")
        result[name]["perplexity"] = sides[name].perplexity(passages)
    return result


def build_sides(model: Any, tokenizer: Any, folder: Path, steps: bool) -> dict[str, Side]:
    config, greedily = model.config, chapter.continue_greedily
    in_place = chapter.export_in_place(model, folder / "in_place.onnx")
    final = folder / "model.onnx"
    prompts = [chapter.as_prompt(tokenizer, question) for question in chapter.QUESTIONS]
    cu.quantize_rows(in_place, final, [chapter.in_place_inputs(config, one) for one in prompts])
    decoder = chapter.InPlaceDecoder(final, config)
    stateful = chapter.with_fusable_state(
        chapter.export_with_cache(model, folder / "with_cache.onnx"), config
    )
    sides: dict[str, Side] = {
        "baseline": InGenerate(model),
        "baseline_with_lookup": InGenerate(model, {"prompt_lookup_num_tokens": 7}),
        "tuned": InDecoder(decoder, chapter.continue_by_guessing),
        "tuned_without_guessing": InDecoder(decoder, greedily),
        "openvino": InDecoder(SplitDecoder(stateful), greedily),
    }
    if steps:
        sides["in_place_float32"] = InDecoder(chapter.InPlaceDecoder(in_place, config), greedily)
        int8 = nncf.compress_weights(stateful, mode=nncf.CompressWeightsMode.INT8_SYM)
        for mask, one in {"boolean": int8, "float": chapter.with_float_mask(int8)}.items():
            decoder = chapter.StatefulDecoder(one, chapter.FAST)
            sides[f"openvino_{mask}_mask"] = InDecoder(decoder, greedily)
    return sides


def measure(options: argparse.Namespace, folder: Path, stack: ExitStack) -> Result:
    nncf.set_log_level(logging.ERROR)  # its log goes to standard output, where the result belongs
    transformers.logging.set_verbosity_error()
    weights = cu.model_folder("smollm2")
    shortened = {"num_hidden_layers": options.layers} if options.layers else {}
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        weights, dtype=torch.float32, **shortened
    )
    print("Exporting and compressing, which takes a few minutes")
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights)
    threads = torch.get_num_threads()
    with cu.quiet():
        sides = build_sides(model.eval(), tokenizer, folder, options.steps)

    not_examined = []
    if options.compile:
        sides["baseline_compiled"] = in_torch_compile(model)
    try:
        if not (program := shutil.which("llama-server")):
            raise RuntimeError("llama-server is not on PATH")
        write_gguf(model, weights / "tokenizer.json", folder / "model.gguf")
        sides["llama_cpp"] = stack.enter_context(in_llama(program, folder / "model.gguf", threads))
    except (ImportError, RuntimeError) as problem:
        not_examined.append(f"llama.cpp was not run: {problem}")

    result = compare(sides, tokenizer, options.rounds)
    return result | {
        "layers": model.config.num_hidden_layers,
        "threads": threads,
        "not_examined": not_examined,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--layers", type=int, choices=range(1, 31), metavar="N", help="use only N, as a quick trial"
    )
    parser.add_argument("--compile", action="store_true", help="add torch.compile, which is slow")
    parser.add_argument("--steps", action="store_true", help="add sides that lack one tuning step")
    run_benchmark(parser, measure)


if __name__ == "__main__":
    main()
