"""Give the same load to chapter 14's server, and to the same application around PyTorch.

`baseline` computes in the precision that OpenVINO takes on this CPU, which may be bf16.
"""

import argparse
import base64
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import course_utils as cu
from course_utils import server
from course_utils.exercises.chapter_code import definitions
from course_utils.measuring.hosting import Server
from course_utils.measuring.traffic import Reply
from onnx_verify.common.processes import family, resident_bytes
from onnx_verify.verification import building

import numpy as np
import openvino as ov
import torch
from race import Figures, Result, race, run_benchmark

chapter: Any = definitions("14_serving")
CLIENTS = 32


def commands(deployment: Path, workers: int, peers: bool) -> dict[str, tuple[Path, list[str]]]:
    """Each side's script and options."""
    own = ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    plans: dict[str, dict[str, Any]] = {"baseline": {}}
    sides: dict[str, tuple[Path, list[str]]] = {"tuned": (deployment / "server.py", [])}
    if own != "f32":
        plans["baseline_f32"] = {"precision": "f32"}
    if peers:
        sides["tuned_f32"] = deployment / "server.py", ["--float32"]
        plans |= {
            "unbatched_pytorch": {"batch_tokens": 1},
            "pytorch_wider_batches": {"likeness": 2 * server.LIKENESS},
            "pytorch_one_worker": {"workers": 1, "threads_each": torch.get_num_threads()},
            "compiled": {"runtime": "compiled"},
            "openvino": {"runtime": "openvino"},
            "quantize_dynamic": {"runtime": "onnxruntime"},
        }
    usual = {
        "runtime": "eager",
        "precision": own,
        "weights": str(cu.model_folder("minilm")),
        "exports": str(deployment.with_name("exports")),
        "workers": workers,
        "threads_each": max(torch.get_num_threads() // workers, 1),
        "batch_tokens": server.BATCH_TOKENS,
        "likeness": server.LIKENESS,
    }
    for name, plan in plans.items():
        target = deployment.with_name(name)
        shutil.copytree(deployment, target, ignore=shutil.ignore_patterns(server.MODEL))
        (target / "workers.json").write_text(json.dumps(usual | plan))
        sides[name] = Path(shutil.copy(Path(__file__).with_name("serving_peers.py"), target)), []
    return sides


def bare_rate(workers: list[server.Worker], rows: list[list[int]], seconds: float) -> Figures:
    """Texts a second without HTTP, in batches of six of like length."""
    rows = sorted(rows, key=len)
    batches = [server.padded(rows[start : start + 6]) for start in range(0, len(rows), 6)]

    def rate(worker: server.Worker) -> float:
        start, done = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            done += sum(len(worker(*batch)) for batch in batches)
        return done / (time.perf_counter() - start)

    # Like the server's self-check. If two threads make the first call at once, OpenVINO can hang.
    workers[0](*batches[0])
    with ThreadPoolExecutor(len(workers)) as threads:
        return {"requests_per_s": sum(threads.map(rate, workers))}


def vectors_of(reply: Reply) -> list[np.ndarray]:
    encoded = [item["embedding"] for item in reply.json()["data"]]
    return [np.frombuffer(base64.b64decode(text), "<f4") for text in encoded]


def is_wrong(reply: Reply, truth: dict[str, np.ndarray]) -> bool:
    return not chapter.is_right(reply.body["input"], vectors_of(reply), truth)


def summary(replies: list[Reply], running: Server, truth: dict[str, Any]) -> Figures:
    answers = [reply for reply in replies if reply.status == 200]
    cosines = [float(vectors_of(one)[0] @ truth[one.body["input"][0]]) for one in answers]
    return {
        "p95_ms": float(chapter.p95_ms(replies)),
        "requests": len(replies),
        "worst_cosine": min(cosines, default=0),
        "wrong": sum(is_wrong(reply, truth) for reply in answers),
        "failed": len(replies) - len(answers),
        "memory_mb": resident_bytes(family(running.pid)[:-1]) / 1e6,
    }


def measure(options: argparse.Namespace, folder: Path, stack: ExitStack) -> Result:
    if not 0.1 <= options.seconds <= 3600:
        raise argparse.ArgumentError(None, "--seconds must be between 0.1 and 3600")
    if not shutil.which(options.python):
        raise argparse.ArgumentError(None, f"--python {options.python} is not a program")
    weights, texts = cu.model_folder("minilm"), chapter.read_sentences()
    embedder = chapter.Embedder(weights).eval()
    deployment, exports = folder / "tuned", folder / "exports"
    print(verified := chapter.verify_embedder(embedder, weights, texts, deployment / server.MODEL))
    chapter.add_server(deployment, embedder, weights)
    if options.peers:
        exports.mkdir()
        chapter.export_to_ir(embedder, exports)
        building.dynamic(exports / "model.onnx", exports / "dynamic.onnx", [])
    truth = chapter.true_embeddings(embedder, weights, texts)
    bodies = [{"input": [text], "encoding_format": "base64"} for text in texts]  # as openai asks
    workers = server.load_workers(deployment)
    rows = [item.ids for item in server.load_tokenizer(deployment).encode_batch(texts)]

    servers, start_s = {}, {}
    for name, (script, flags) in commands(deployment, len(workers), options.peers).items():
        python = options.python if script.parent == deployment else sys.executable
        start = time.perf_counter()
        servers[name] = stack.enter_context(cu.serving_script(script, *flags, python=python))
        start_s[name] = time.perf_counter() - start

    def send(name: str) -> list[Reply]:
        url = f"{servers[name].url}/v1/embeddings"
        return cu.closed_loop(url, bodies, clients=CLIENTS, seconds=options.seconds)

    replies: dict[str, list[Reply]] = {name: [] for name in servers}

    def take_turn(name: str) -> Figures:
        latest = send(name)
        replies[name] += latest
        return {"requests_per_s": cu.answered_per_second(latest)}

    for name in servers:
        send(name)  # warm-up
    turns = {name: partial(take_turn, name) for name in servers}
    turns["bare"] = partial(bare_rate, workers, rows, options.seconds)
    present = [("requests_per_s", "tuned", name) for name in servers if name != "tuned"]
    result = race(turns, "requests_per_s", options.rounds, present)
    for name, running in servers.items():
        result[name] |= summary(replies[name], running, truth) | {"start_s": start_s[name]}
    bare = result.pop("bare")["requests_per_s"]
    return result | {"bare_texts_per_s": bare, "clients": CLIENTS, "version": verified.chosen}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="the length of a turn")
    parser.add_argument("--python", default=sys.executable, help="runs the finished server")
    parser.add_argument("--peers", action="store_true", help="add the other runtimes and settings")
    run_benchmark(parser, measure)


if __name__ == "__main__":
    main()
