"""An embedding service with OpenAI's API: python server.py [--help]

The finished server of chapter 14. It stands alone, with the files in its own folder: the model,
tokenizer.json and expected.json. The model is a folder that `verify` wrote, and has that folder's
name. Without such a folder, it is model.xml with model.bin.
"""

import argparse
import asyncio
import base64
import codecs
import json
import os
import runpy
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError, field_validator
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from tokenizers import Tokenizer

MODEL = "all-MiniLM-L6-v2"  # the name of a model that has no folder of its own
FILES = ("tokenizer.json", "expected.json")
# Each has an option, such as --tokens-per-text. The queue holds eight of the largest requests.
LIMITS = {"body_bytes": 200_000, "texts_per_request": 64, "tokens_per_text": 256, "queue": 512}
BATCH_TEXTS, BATCH_TOKENS = 8, 256  # in one batch at most, padding included
LIKENESS = 0.1  # the lengths in a batch differ from the first one by this share at most
LENGTHS = (8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512)
MIN_COSINE, MIN_COSINE_IF_LOSSY = 0.99, 0.98  # INT8 is least exact on the self-check's odd texts

Worker = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from ids and mask to embeddings


@dataclass
class Refusal(Exception):
    """An error with the fields of OpenAI's API. `param` names the field that is at fault."""

    status: int
    message: str
    code: str | None = None
    param: str | None = None

    def as_response(self) -> JSONResponse:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        headers = {"Retry-After": "1"} if self.status == 503 else {}
        return JSONResponse({"error": error}, self.status, headers)


def padded(rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
    for place, tokens in enumerate(rows):
        ids[place, : len(tokens)] = tokens
        mask[place, : len(tokens)] = 1
    return ids, mask


@dataclass(eq=False)
class Job:
    tokens: list[int]
    result: asyncio.Future[np.ndarray]


class Batcher:
    """A bounded queue of texts. Only the event loop touches it, so it needs no lock."""

    def __init__(self, batch_tokens: int, queue: int) -> None:
        self.batch_tokens, self.queue = batch_tokens, queue
        self.waiting: list[Job] = []
        self.has_work = asyncio.Event()

    async def embed(self, rows: list[list[int]], caller_left: asyncio.Future[Any]) -> list[Any]:
        """If the caller leaves, or one of its texts fails, its other texts are not computed."""
        if len(self.waiting) + len(rows) > self.queue:
            raise Refusal(503, "The server is overloaded. Try again.", "overloaded")
        jobs = [Job(tokens, asyncio.Future()) for tokens in rows]
        self.waiting += jobs
        self.has_work.set()
        vectors = asyncio.gather(*(job.result for job in jobs))
        try:
            await asyncio.wait([vectors, caller_left], return_when=asyncio.FIRST_COMPLETED)
            if not vectors.done():
                raise ClientDisconnect
            return vectors.result()
        finally:
            if unwanted := {job for job in jobs if not job.result.done()}:
                self.waiting = [job for job in self.waiting if job not in unwanted]

    def take_batch(self) -> list[Job]:
        """The oldest text, and others of nearly its length, so that there is little padding."""
        length = len(self.waiting[0].tokens)
        alike = [job for job in self.waiting if abs(len(job.tokens) / length - 1) <= LIKENESS]
        fitting = self.batch_tokens // max(len(job.tokens) for job in alike)
        batch = alike[: max(min(fitting, BATCH_TEXTS), 1)]
        self.waiting = [job for job in self.waiting if job not in batch]
        return batch

    async def work(self, worker: Worker) -> None:
        """One worker's loop. It never waits for a batch to fill."""
        while True:
            while not self.waiting:
                self.has_work.clear()
                await self.has_work.wait()
            await compute(worker, self.take_batch())


async def compute(worker: Worker, batch: list[Job]) -> None:
    """Give each job its result. After an error each runs alone, so only the culprit gets it."""
    try:
        vectors = await asyncio.to_thread(worker, *padded([job.tokens for job in batch]))
        results = list(zip(batch, vectors, strict=True))
    except Exception as error:
        if len(batch) == 1:
            batch[0].result.set_exception(error)
        else:
            for job in batch:
                await compute(worker, [job])
    else:
        for job, vector in results:
            job.result.set_result(vector)


class Query(BaseModel):
    """Other fields are ignored, and that includes `model`: there is only one."""

    input: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None

    @field_validator("input", mode="before")
    @classmethod
    def as_texts(cls, value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(item, int | list) for item in value):
            raise ValueError(
                "Send texts. Token numbers from another tokenizer mean nothing to this model. "
                "In LangChain, set check_embedding_ctx_length=False."
            )
        return [value] if isinstance(value, str) else value


async def read_query(request: Request, most_bytes: int) -> Query:
    if "json" not in request.headers.get("content-type", ""):
        raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            message = f"The body is too large. The limit is {most_bytes} bytes."
            raise Refusal(413, message, "request_too_large")
    try:
        return Query.model_validate_json(body.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        param = ".".join(map(str, first["loc"])) or None
        message = first["msg"].removeprefix("Value error, ")
        raise Refusal(400, f"{param or 'body'}: {message}", first["type"], param) from None


def tokenized(tokenizer: Tokenizer, texts: list[str], limits: Mapping[str, int]) -> list[list[int]]:
    if len(texts) > (limit := limits["texts_per_request"]):
        message = f"The request has {len(texts)} texts. The limit is {limit}."
        raise Refusal(400, message, "too_many_texts", "input")
    rows = [tokenizer.encode(text).ids for text in texts]
    for index, row in enumerate(rows):
        if len(row) > (limit := limits["tokens_per_text"]):
            message = f"Text {index} has {len(row)} tokens. The limit is {limit}."
            raise Refusal(400, message, "context_length_exceeded", "input")
    return rows


def as_answer(
    vectors: list[np.ndarray], tokens: int, encoding: str | None, name: str
) -> JSONResponse:
    def encoded(vector: np.ndarray) -> Any:
        return base64.b64encode(vector).decode() if encoding == "base64" else vector.tolist()

    data = [
        {"object": "embedding", "index": index, "embedding": encoded(vector)}
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return JSONResponse({"object": "list", "model": name, "data": data, "usage": usage})


def answer_errors_as_openai_does(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return refusal.as_response()

    @app.exception_handler(HTTPException)  # an unknown address or method
    async def not_served(_: Request, error: HTTPException) -> Response:
        return Refusal(error.status_code, error.detail).as_response()

    @app.exception_handler(ClientDisconnect)
    async def gone(*_: Any) -> Response:
        return Response(status_code=499)  # nobody reads it

    @app.exception_handler(Exception)
    async def failed(*_: Any) -> Response:
        return Refusal(500, "The server failed on this request. Its log says why.").as_response()


def create_app(
    tokenizer: Tokenizer,
    workers: list[Worker],
    batch_tokens: int = BATCH_TOKENS,
    limits: Mapping[str, int] = LIMITS,
    name: str = MODEL,
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.batcher = Batcher(batch_tokens, limits["queue"])
        tasks = [asyncio.create_task(app.state.batcher.work(worker)) for worker in workers]
        yield
        for task in tasks:
            task.cancel()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    answer_errors_as_openai_does(app)
    card = {"id": name, "object": "model", "created": 0, "owned_by": "local"}

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ready", "model": name, "limits": limits}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [card]}

    @app.get("/v1/models/{wanted:path}")
    async def model(wanted: str) -> dict[str, Any]:
        if wanted != name:
            raise Refusal(404, f"The only model here is {name}.", "model_not_found", "model")
        return card

    @app.post("/v1/embeddings")
    async def embeddings(request: Request) -> Response:
        query = await read_query(request, limits["body_bytes"])
        rows = tokenized(tokenizer, query.input, limits)
        caller_left = asyncio.ensure_future(request.receive())  # after the body, only that can come
        try:
            vectors = await app.state.batcher.embed(rows, caller_left)
        finally:
            caller_left.cancel()
        if query.dimensions not in (None, size := len(vectors[0])):
            raise Refusal(400, f"The model has {size} dimensions.", "invalid_value", "dimensions")
        return as_answer(vectors, sum(map(len, rows)), query.encoding_format, name)

    return app


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def model_inputs(names: list[str], ids: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    if unknown := set(names) - set(given):
        raise ValueError(f"The model has inputs that a tokenizer does not give: {sorted(unknown)}")
    return {name: given[name] for name in names}


def with_few_lengths(worker: Worker) -> Worker:
    """OpenVINO keeps kernels for each shape that it has seen. Few shapes keep its memory flat."""

    def call(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        gap = next(length for length in LENGTHS if length >= ids.shape[1]) - ids.shape[1]
        return worker(*(np.pad(array, [(0, 0), (0, gap)]) for array in (ids, mask)))

    return call


class SharedModel:
    """One compiled model for all workers, which is compiled again after a call has failed.

    OpenVINO keeps the shapes of a failed call, and they can make other callers' texts fail too.
    """

    def __init__(self, compile_model: Callable[[], Any]) -> None:
        self.compile_model, self.lock = compile_model, threading.Lock()
        self.compiled: Any = None

    def current(self) -> Any:
        with self.lock:
            if self.compiled is None:
                self.compiled = self.compile_model()
            return self.compiled

    def discard(self, compiled: Any) -> bool:
        """False if another worker's failure has come first."""
        with self.lock:
            if is_first := self.compiled is compiled:
                self.compiled = None
            return is_first


class ModelWorker:
    def __init__(self, model: SharedModel, names: list[str]) -> None:
        self.model, self.names = model, names
        self.compiled: Any = None
        self.request: Any = None

    def __call__(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        while True:
            if (compiled := self.model.current()) is not self.compiled:
                self.compiled, self.request = compiled, compiled.create_infer_request()
            try:
                # Not `infer`: with one thread it hides an error, and returns the previous result.
                self.request.start_async(model_inputs(self.names, ids, mask))
                self.request.wait()
            except RuntimeError:
                if self.model.discard(compiled):  # or else that other failure may be the cause
                    raise
            else:
                return self.request.results[0]


def openvino_workers(xml: Path, float32: bool, threads: int) -> list[Worker]:
    """One worker for each stream, each with an infer request of its own."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino as ov  # only here, so that the rest also serves another runtime's workers

    core = ov.Core()
    core.set_property({"ENABLE_MMAP": False})  # or new files would change the running model
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": threads}
    if float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    model = SharedModel(partial(core.compile_model, core.read_model(xml), "CPU", settings))
    names = [port.any_name for port in model.current().inputs]
    streams = model.current().get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
    return [with_few_lengths(ModelWorker(model, names)) for _ in range(streams)]


def choose_version(manifest: dict[str, Any], float32: bool) -> str:
    """The version that `verify` chose, or the one in float32 that needs the same runtime."""
    versions, chosen = manifest["versions"], manifest["chosen"]
    if not float32:
        return chosen
    for name, version in versions.items():
        if version["requires"] == versions[chosen]["requires"] and not version["lossy"]:
            return name
    raise ValueError("The folder was verified with `lossy`, so it has no version in float32.")


def verified_workers(folder: Path, float32: bool, threads: int) -> list[Worker]:
    """In ONNX Runtime, single-threaded workers share one model. OpenVINO gets one worker."""
    manifest = json.loads((folder / "manifest.json").read_bytes())
    version = choose_version(manifest, float32)
    is_shared = manifest["versions"][version]["file"].endswith(".onnx")
    load = runpy.run_path(str(folder / "run_model.py"))["load"]
    model = load(version, threads=1 if is_shared else threads or None)
    print(f"Loaded the version {version} of {folder.name}.")

    def worker(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return model(model_inputs(manifest["inputs"], ids, mask))[manifest["outputs"][0]]

    return [worker] * (threads or os.cpu_count() or 1) if is_shared else [with_few_lengths(worker)]


def find_model(folder: Path) -> Path:
    found = [manifest.parent for manifest in sorted(folder.glob("*/manifest.json"))]
    if len(found) > 1:
        raise ValueError(f"Keep only one verified folder of {[one.name for one in found]}.")
    if not found and not (folder / "model.xml").is_file():
        raise ValueError("There is no verified folder, and no model.xml. Chapter 14 makes them.")
    return found[0] if found else folder / "model.xml"


def load_workers(folder: Path, float32: bool = False, threads: int = 0) -> list[Worker]:
    """0 threads means one for each core."""
    model = find_model(folder)
    return (verified_workers if model.is_dir() else openvino_workers)(model, float32, threads)


def least_cosine(folder: Path, float32: bool) -> float:
    if not (model := find_model(folder)).is_dir():
        return MIN_COSINE
    manifest = json.loads((model / "manifest.json").read_bytes())
    is_lossy = manifest["versions"][choose_version(manifest, float32)]["lossy"]
    return MIN_COSINE_IF_LOSSY if is_lossy else MIN_COSINE


def check(folder: Path, tokenizer: Tokenizer, worker: Worker, float32: bool = False) -> None:
    """Compare with the embeddings that PyTorch gave for a few texts."""
    known = json.loads((folder / "expected.json").read_bytes())
    vectors = worker(*padded([tokenizer.encode(text).ids for text in known]))
    expected = np.array(list(known.values()), np.float32)
    if (found := (vectors.dtype, vectors.shape)) != (expected.dtype, expected.shape):
        raise ValueError(
            f"The self-check failed. It needs one float32 vector for each text, {expected.shape}, "
            f"but the model's first output is {found[0]} {found[1]}."
        )
    errors = np.square(vectors - expected).sum(axis=1) / np.square(expected).sum(axis=1)
    cosine, least = 1 - errors.max() / 2, least_cosine(folder, float32)
    if not cosine >= least:  # also true for NaN. Vectors of a wrong norm fail too.
        raise ValueError(
            f"The self-check failed. It needs a cosine of {least} to the expected vectors.\n"
            "A file is wrong or damaged. Copy the whole folder again.\n"
            f"The worst cosine is {cosine:.3f}."
        )


def check_length(worker: Worker, tokens: int) -> None:
    try:
        worker(*padded([[0] * tokens]))
    except (ValueError, RuntimeError) as problem:
        message = f"The model fails on a text of {tokens} tokens. Lower --tokens-per-text."
        raise ValueError(f"{message}\n{problem}") from problem


def checked_workers(
    folder: Path, tokenizer: Tokenizer, float32: bool, threads: int = 0
) -> list[Worker]:
    """Workers that pass the self-check: as fast as the model allows, or else in float32."""
    workers = load_workers(folder, float32, threads)
    try:
        check(folder, tokenizer, workers[0], float32)
    except ValueError:
        if float32:
            raise
        print("The self-check failed with the fastest version, so float32 is tried.", flush=True)
        workers = checked_workers(folder, tokenizer, True, threads)
    return workers


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="anyone who can reach it may use it")
    add("--port", type=int, default=8000, help="the port to listen on")
    add("--float32", action="store_true", help="do not compute in 8 or 16 bits")
    add("--threads", type=int, default=0, help="the threads that compute; 0 takes every core")
    add("--shutdown-seconds", type=int, default=10, help="for open requests, when told to stop")
    meanings = {
        "body_bytes": "the size of one request",
        "texts_per_request": "the texts in one request",
        "tokens_per_text": "the tokens in one text",
        "queue": "the texts that may wait",
    }
    for name, meaning in meanings.items():
        add(f"--{name.replace('_', '-')}", type=int, default=LIMITS[name], help=f"limits {meaning}")
    options = parser.parse_args()

    ranges = {
        "port": (0, 65535),
        "threads": (0, os.cpu_count() or 1),
        "shutdown_seconds": (1, 3600),
        "body_bytes": (100, 100_000_000),
        "texts_per_request": (1, 2048),
        "tokens_per_text": (3, LENGTHS[-1]),
        "queue": (options.texts_per_request, 100_000),  # the largest request must fit
    }
    for name, (least, most) in ranges.items():
        if not least <= getattr(options, name) <= most:
            parser.error(f"--{name.replace('_', '-')} must be between {least} and {most}")
    return options


def main() -> None:
    options, folder = read_options(), Path(__file__).parent
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        sys.exit(f"{folder} lacks {', '.join(missing)}. Chapter 14 makes them.")
    try:
        tokenizer = load_tokenizer(folder)
        workers = checked_workers(folder, tokenizer, options.float32, options.threads)
        check_length(workers[0], options.tokens_per_text)
    except Exception as problem:  # tokenizers raises a plain Exception
        sys.exit(f"Cannot serve the files in {folder}.\n{problem}")
    print("The self-check passed.", flush=True)
    model, limits = find_model(folder), {name: getattr(options, name) for name in LIMITS}
    uvicorn.run(
        create_app(tokenizer, workers, limits=limits, name=model.name if model.is_dir() else MODEL),
        host=options.host,
        port=options.port,
        access_log=False,
        timeout_graceful_shutdown=options.shutdown_seconds,
    )


if __name__ == "__main__":
    main()
