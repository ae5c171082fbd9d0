"""Chapter 14's server and the helpers that run and load it, off the chapter's path."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import course_utils as cu
from course_utils import server
from course_utils.exercises.chapter_code import definitions
from course_utils.measuring.traffic import Reply

import numpy as np
import openai
import openvino as ov
import openvino.opset13 as ops
import psutil
import pytest
import torch
from chapters import ROOT
from fastapi import FastAPI
from serving_benchmark import is_wrong

SLEEPER = """
import socket, sys, time
listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])))
time.sleep(300)
"""


@pytest.fixture(scope="module")
def chapter():
    return definitions("14_serving")


@pytest.fixture(scope="module")
def embedder(chapter):
    return chapter.Embedder(cu.model_folder("minilm")).eval()


@pytest.fixture(scope="module")
def deployment(chapter, embedder, tmp_path_factory):
    folder, weights = tmp_path_factory.mktemp("my 服务"), cu.model_folder("minilm")
    assert chapter.verify_embedder(embedder, weights, chapter.read_sentences(), folder / "mini")
    chapter.add_server(folder, embedder, weights)
    return folder


@pytest.fixture(scope="module")
def with_xml(deployment, tmp_path_factory):
    """A deployment with a plain OpenVINO model."""
    folder = tmp_path_factory.mktemp("plain")
    shutil.copytree(deployment, folder, ignore=shutil.ignore_patterns("mini"), dirs_exist_ok=True)
    ov.save_model(ov.convert_model(deployment / "mini" / "mine.onnx"), folder / "model.xml", False)
    return folder


@pytest.fixture(scope="module")
def running(deployment):
    with cu.serving_script(deployment / "server.py") as running:
        yield running


def client_of(running):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{running.url}/v1", api_key="none", max_retries=0, http_client=direct
    )


def raw(running, body, method="POST", path="/v1/embeddings", kind="application/json"):
    connection = HTTPConnection(urlsplit(running.url).netloc, timeout=30)
    connection.request(method, path, body, {"Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read().decode()


def with_workers(*workers, **limits):
    tokenizer = server.load_tokenizer(cu.model_folder("minilm"))
    return cu.serving(server.create_app(tokenizer, workers, limits=server.LIMITS | limits))


def zeros(ids, mask):
    return np.zeros((len(ids), 384), np.float32)


def test_the_openai_client_gets_its_own_vectors_among_many_callers(running, chapter, embedder):
    texts = [*chapter.read_sentences()[:20], "?", " ", "猫 🙂", "word " * 254]
    truth = chapter.true_embeddings(embedder, cu.model_folder("minilm"), texts)
    client = client_of(running)

    def ask(number):
        mine = [texts[(number + 7 * step) % len(texts)] for step in range(1 + number % 3)]
        options = {"encoding_format": "float"} if number % 2 else {}
        sent = mine if len(mine) > 1 else mine[0]
        data = client.embeddings.create(model="any", input=sent, **options).data
        assert [item.index for item in data] == list(range(len(mine)))
        return chapter.is_right(mine, [item.embedding for item in data], truth, cosine=0.98)

    with ThreadPoolExecutor(32) as callers:
        assert all(callers.map(ask, range(96)))
    with pytest.raises(openai.BadRequestError, match="Text 1 has 257 tokens"):
        client.embeddings.create(model="any", input=["Hi", "word " * 255])


def embedded(running, texts):
    data = client_of(running).embeddings.create(model="any", input=texts).data
    return np.array([item.embedding for item in data])


def test_each_vector_is_close_to_float32_and_independent_of_its_batch(running, chapter, embedder):
    held_out, odd = chapter.read_sentences()[14:], ["?", "a", "!!!???...", "ÄÖÜ ß", "12345 " * 20]
    truth = chapter.true_embeddings(embedder, cu.model_folder("minilm"), held_out + odd)
    assert chapter.is_right(held_out, among_others := embedded(running, held_out), truth, 0.995)
    assert chapter.is_right(odd, embedded(running, odd), truth, 0.98)
    alone = np.vstack([embedded(running, [text]) for text in held_out])
    assert alone == pytest.approx(among_others, abs=1e-6)


def test_float32_gives_the_exact_vectors(deployment, chapter, embedder):
    truth = chapter.true_embeddings(embedder, cu.model_folder("minilm"), ["?"])
    with cu.serving_script(deployment / "server.py", "--float32") as exact:
        assert embedded(exact, ["?"])[0] == pytest.approx(truth["?"], abs=1e-5)


class Own(torch.nn.Module):
    """Its vectors have another size and norm, and it takes 40 tokens at most."""

    def __init__(self):
        super().__init__()
        self.words, self.places = torch.nn.Embedding(30522, 6), torch.nn.Embedding(40, 6)

    def forward(self, attention_mask, input_ids):
        tokens = self.words(input_ids) + self.places(torch.arange(input_ids.shape[1]))
        return (tokens * attention_mask[..., None]).sum(dim=1)


@pytest.mark.parametrize("runtime", ["ONNX Runtime", "OpenVINO"])
def test_serves_a_verified_model_of_ones_own_under_its_name(deployment, tmp_path, runtime):
    own, tokenizer = Own(), server.load_tokenizer(deployment)

    def inputs(*texts):
        arrays = server.padded([tokenizer.encode(text).ids for text in texts])
        return dict(zip(("input_ids", "attention_mask"), map(torch.tensor, arrays), strict=True))

    example, other = inputs("a b", "c"), inputs("d", "e f g h", "i")
    assert cu.verify(own, example, other, runtimes=[runtime], out=tmp_path / "own model")
    for name in ("server.py", "tokenizer.json"):
        shutil.copy(deployment / name, tmp_path)
    (tmp_path / "expected.json").write_text(json.dumps({"Hi": own(**inputs("Hi"))[0].tolist()}))
    with cu.serving_script(tmp_path / "server.py", "--tokens-per-text=40") as served:
        assert [model.id for model in client_of(served).models.list()] == ["own model"]
        right = own(**inputs("one text", "two")).detach().numpy()
        assert embedded(served, ["one text", "two"]) == pytest.approx(right, abs=1e-4)
    assert "Lower --tokens-per-text" in why_it_does_not_start(tmp_path)
    (tmp_path / "expected.json").write_text(json.dumps({"Hi": [1, 0]}))
    assert "first output is float32 (1, 6)" in why_it_does_not_start(tmp_path)
    shutil.copytree(tmp_path / "own model", tmp_path / "older")
    assert "only one verified folder" in why_it_does_not_start(tmp_path)


def why_it_does_not_start(folder):
    with pytest.raises(RuntimeError) as caught, cu.serving_script(folder / "server.py"):
        pass
    assert "Traceback" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("body", "status", "phrase"),
    [
        (b'{"input": ""}', 400, "at least 1 character"),
        (b'{"input": [[101, 102]]}', 400, "check_embedding_ctx_length=False"),
        (b'{"input": null}', 400, "input: Input should be a valid"),
        (b'{"input": "\\ud800"}', 400, "JSON"),
        (b'{"input": "a", "dimensions": 256}', 400, "384"),
        (b'{"input": "a", "encoding_format": "hex"}', 400, "base64"),
        (b'{"input": ', 400, "JSON"),
        (b'{"input": "\xff"}', 400, "body"),
        (b"", 400, "JSON"),
        (b"{}", 400, "input: Field required"),
        (b"[" * 100_000, 400, "JSON"),
        (json.dumps({"input": ["a"] * 65}), 400, "65 texts. The limit is 64"),
        (b'\xef\xbb\xbf{"input": "a"}\r\n', 200, "embedding"),
        ([b" " * 150_000, b" " * 150_000], 413, "200000 bytes"),  # in chunks, with no stated length
    ],
    ids=lambda value: str(value)[:24],
)
def test_says_what_is_wrong_with_a_body(running, body, status, phrase):
    found, answer = raw(running, body)
    assert (found, phrase in answer) == (status, True), answer
    assert status == 200 or set(json.loads(answer)["error"]) == {"message", "type", "param", "code"}


def test_the_openai_client_finds_the_model_and_reads_the_errors(running):
    client = client_of(running)
    assert [model.id for model in client.models.list()] == ["mini"]
    assert client.models.retrieve("mini").object == "model"
    with pytest.raises(openai.NotFoundError) as unknown:
        client.models.retrieve("some/other")
    with pytest.raises(openai.BadRequestError) as long:
        client.embeddings.create(model="any", input="word " * 300)
    assert (unknown.value.code, unknown.value.param) == ("model_not_found", "model")
    assert (long.value.code, long.value.param) == ("context_length_exceeded", "input")


def test_options_change_the_limits_and_wrong_ones_are_named(deployment):
    options = ["--texts-per-request=100", "--tokens-per-text=512", "--threads=1"]
    with cu.serving_script(deployment / "server.py", *options) as running:
        texts = ["word " * 510, *"a" * 99]
        assert len(client_of(running).embeddings.create(model="any", input=texts).data) == 100
    assert len(server.load_workers(deployment, threads=1)) == 1
    for option in ("--tokens-per-text=513", "--queue=63", "--threads=-1"):
        done = subprocess.run([sys.executable, server.__file__, option], capture_output=True)
        assert f"{option.partition('=')[0]} must be between" in done.stderr.decode()


def test_four_clients_with_the_largest_requests_all_finish_without_a_retry(running):
    def ask(_):
        return client_of(running).embeddings.create(model="any", input=["so long " * 15] * 64)

    with ThreadPoolExecutor(4) as callers:
        assert [len(answer.data) for answer in callers.map(ask, range(8))] == [64] * 8


def start_request(running, body, missing_bytes=0):
    address = urlsplit(running.url)
    connection = socket.create_connection((address.hostname, address.port))
    head = "POST /v1/embeddings HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body) + missing_bytes}\r\n\r\n{body}".encode())
    return connection


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_texts_of_a_client_that_has_gone_are_not_computed():
    release, computed = threading.Event(), []

    def worker(ids, mask):
        computed.extend(ids)
        return release.wait(30) and zeros(ids, mask)

    app = server.create_app(server.load_tokenizer(cu.model_folder("minilm")), [worker])
    with cu.serving(app) as running:
        start_request(running, "{", missing_bytes=9).close()
        with start_request(running, json.dumps({"input": ["a"] * 64})):
            wait_until(lambda: computed)
        wait_until(lambda: not app.state.batcher.waiting)
        release.set()
        assert cu.post(f"{running.url}/v1/embeddings", {"input": "b"}).status == 200
    assert (len(computed), running.errors) == (server.BATCH_TEXTS + 1, [])


@pytest.mark.parametrize("kind", ["deployment", "with_xml"])
def test_new_files_do_not_change_it_and_a_stalled_upload_does_not_keep_it(request, kind, tmp_path):
    copy = shutil.copytree(request.getfixturevalue(kind), tmp_path / "copy")
    with cu.serving_script(copy / "server.py", "--shutdown-seconds=1") as running:
        before = raw(running, b'{"input": "Hello"}')
        for weights in [*copy.glob("*.bin"), *copy.glob("*/*.data")]:
            weights.write_bytes(bytes(weights.stat().st_size))
        with start_request(running, "{", missing_bytes=9):
            assert raw(running, b'{"input": "Hello"}') == before
            process = psutil.Process(running.pid).children(recursive=True)[-1]
            process.terminate()
            process.wait(30)


def test_the_inputs_are_given_by_name(tmp_path):
    def load(*names):
        ports = {name: ops.parameter([-1, -1], np.int64, name=name) for name in names}
        for name, port in ports.items():
            port.output(0).set_names({name})
        result = ops.concat([ports[name] for name in sorted(names)], axis=1)
        ov.save_model(ov.Model([result], list(ports.values())), tmp_path / "model.xml")
        return server.load_workers(tmp_path)[0]

    worker = load("token_type_ids", "attention_mask", "input_ids")
    assert worker(np.array([[7]]), np.array([[1]]))[0, :: server.LENGTHS[0]].tolist() == [1, 7, 0]
    with pytest.raises(ValueError, match="pixels"):
        load("input_ids", "pixels")(*server.padded([[7]]))


def test_names_the_header_that_a_plain_curl_lacks(running):
    status, answer = raw(running, b'{"input": "a"}', kind="application/x-www-form-urlencoded")
    assert (status, "Content-Type" in answer) == (415, True)


def test_states_its_limits_and_listens_on_loopback_without_torch(running):
    assert json.loads(raw(running, None, "GET", "/health")[1])["limits"] == server.LIMITS
    process = psutil.Process(running.pid).children(recursive=True)[-1]
    listening = [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"]
    if sys.platform == "linux":
        assert not [part.path for part in process.memory_maps() if "libtorch" in part.path]


def test_a_full_queue_refuses_at_once_and_recovers():
    release = threading.Event()
    with (
        with_workers(lambda *inputs: release.wait(30) and zeros(*inputs), queue=128) as running,
        ThreadPoolExecutor(3) as callers,
    ):
        url, body = f"{running.url}/v1/embeddings", {"input": ["a"] * 64}
        sent = [callers.submit(cu.post, url, body) for _ in range(3)]
        while not any(future.done() for future in sent):
            time.sleep(0.01)
        assert raw(running, None, "GET", "/health")[0] == 200
        release.set()
        assert sorted(future.result().status for future in sent) == [200, 200, 503]
        assert cu.post(url, body).status == 200


def test_a_worker_outlives_an_error_of_the_model():
    def fails_on_long_texts(ids, mask):
        assert ids.shape[1] < 20, "too long for me"
        return zeros(ids, mask)

    with with_workers(fails_on_long_texts) as running:
        url = f"{running.url}/v1/embeddings"
        assert [cu.post(url, {"input": text}).status for text in ("a " * 30, "a")] == [500, 200]
    assert "too long for me" in running.errors[0]


def test_a_text_that_fails_in_a_batch_fails_only_its_own_caller():
    release, sizes = threading.Event(), []
    tokenizer = server.load_tokenizer(cu.model_folder("minilm"))

    def worker(ids, mask):
        sizes.append(len(ids))
        assert release.wait(30) and tokenizer.token_to_id("bad") not in ids
        return zeros(ids, mask)

    app = server.create_app(tokenizer, [worker])
    with cu.serving(app) as running, ThreadPoolExecutor(4) as callers:
        url = f"{running.url}/v1/embeddings"
        callers.submit(cu.post, url, {"input": "first"})
        wait_until(lambda: sizes)
        sent = [callers.submit(cu.post, url, {"input": text}) for text in ("a", "bad", "b")]
        wait_until(lambda: len(app.state.batcher.waiting) == 3)
        release.set()
        replies = [future.result() for future in sent]
    assert (sizes[1], [reply.status for reply in replies]) == (3, [200, 500, 200])
    assert replies[1].json()["error"]["type"] == "server_error"


def test_openvino_sees_few_shapes_and_no_batch_over_the_budget():
    shapes, seen = set(), set()
    lengths = np.random.default_rng(0).integers(1, 255, (30, 16))

    def worker(ids, mask):
        shapes.add(ids.shape)
        return server.with_few_lengths(lambda ids, _: seen.add(ids.shape[1]) or zeros(ids, _))(
            ids, mask
        )

    with with_workers(worker) as running:
        for row in lengths:
            cu.post(f"{running.url}/v1/embeddings", {"input": ["a " * n for n in row]})
    assert seen <= set(server.LENGTHS)
    assert max(rows for rows, _ in shapes) > 1
    assert max(rows * length for rows, length in shapes) <= server.BATCH_TOKENS


@pytest.mark.parametrize(
    "fault", [np.zeros_like, lambda v: 2 * v, lambda v: v[::-1], lambda v: v * np.nan, "no mask"]
)
def test_the_self_check_notices(deployment, fault):
    tokenizer, worker = server.load_tokenizer(deployment), server.load_workers(deployment)[0]
    server.check(deployment, tokenizer, worker)

    def faulty(ids, mask):
        return worker(ids, np.ones_like(mask)) if fault == "no mask" else fault(worker(ids, mask))

    with pytest.raises(ValueError, match="self-check failed"):
        server.check(deployment, tokenizer, faulty)


def test_only_a_lossy_version_may_be_less_exact(deployment, with_xml):
    known = json.loads((deployment / "expected.json").read_bytes())
    shorter = 0.83 * np.array([*known.values()], np.float32)  # this counts as a cosine of 0.986
    tokenizer = server.load_tokenizer(deployment)
    server.check(deployment, tokenizer, lambda *_: shorter)
    for folder, float32 in ((deployment, True), (with_xml, False)):
        with pytest.raises(ValueError, match="cosine of 0.99 "):
            server.check(folder, tokenizer, lambda *_: shorter, float32)


def test_float32_is_refused_where_every_version_is_lossy(deployment):
    manifest = json.loads((deployment / "mini" / "manifest.json").read_bytes())
    assert server.choose_version(manifest, float32=True) == "ONNX Runtime"
    for version in manifest["versions"].values():
        version["lossy"] = True
    with pytest.raises(ValueError, match="no version in float32"):
        server.choose_version(manifest, float32=True)


def test_turns_to_float32_where_the_default_precision_fails(deployment, monkeypatch):
    exact = server.load_workers(deployment, float32=True)
    monkeypatch.setattr(server, "load_workers", lambda _, f32, threads: exact if f32 else [zeros])
    tokenizer = server.load_tokenizer(deployment)
    assert server.checked_workers(deployment, tokenizer, float32=False) == exact


@pytest.mark.parametrize("name", [*server.FILES, "mini/manifest.json", "mini/mine.onnx.data"])
def test_does_not_start_with_a_file_that_is_cut_short_or_missing(deployment, tmp_path, name):
    copy = shutil.copytree(deployment, tmp_path / "copy")
    files = list(copy.glob(name.replace("mine.", "mine*.")))
    for file in files:
        file.write_text("{")
    assert "Cannot serve" in why_it_does_not_start(copy)
    for file in files:
        file.unlink()
    assert re.search("lacks|no verified folder|No such file", why_it_does_not_start(copy))


def test_mixing_compiled_with_an_own_request_overwrites_an_array(with_xml):
    """The errors page warns of this. When it fails, OpenVINO is repaired and the warning can go."""

    def is_intact(mix):
        compiled = ov.compile_model(with_xml / "model.xml", "CPU")
        mine, mask = np.full((1, 128), 1000, np.int64), np.ones((1, 128), np.int64)
        (compiled if mix else compiled.create_infer_request().infer)([mine, mask])
        compiled.create_infer_request().infer([mine + 1, mask])
        return bool((mine == 1000).all())

    assert (is_intact(mix=False), is_intact(mix=True)) == (True, False)


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex((urlsplit(url).hostname, urlsplit(url).port)) == 0


def test_an_interrupt_leaves_no_server(tmp_path):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    for manager in (cu.serving(FastAPI()), cu.serving_script(tmp_path / "sleeper.py")):
        with pytest.raises(KeyboardInterrupt), manager as running:
            assert is_listening(running.url)
            family = psutil.Process(running.pid).children() if running.pid else []
            raise KeyboardInterrupt
        assert not psutil.wait_procs(family, timeout=10)[1]
        assert not is_listening(running.url)


def test_a_killed_kernel_leaves_no_server(tmp_path):
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    code = (
        "import course_utils as cu, pathlib, time\n"
        "with cu.serving_script(pathlib.Path('sleeper.py')) as running:\n"
        "    print(running.url, flush=True); time.sleep(300)"
    )
    with psutil.Popen([sys.executable, "-c", code], cwd=tmp_path, stdout=subprocess.PIPE) as kernel:
        url = kernel.stdout.readline().decode().strip()
        assert is_listening(url)
        kernel.kill()
    deadline = time.monotonic() + 20
    while is_listening(url) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_listening(url)


def test_an_open_loop_does_not_wait_and_a_closed_loop_does():
    app, inside, everyone = FastAPI(), [], asyncio.Event()

    @app.post("/together")
    async def together():
        inside.append(1)
        if len(inside) == 150:
            everyone.set()
        await everyone.wait()

    @app.post("/count")
    async def count():
        inside.append(1)
        await asyncio.sleep(0.02)
        return len(inside), inside.pop()

    with cu.serving(app) as running:
        replies = cu.open_loop(f"{running.url}/together", [{}], rate=300, seconds=0.5)
        assert [reply.status for reply in replies] == [200] * 150
        inside.clear()
        replies = cu.closed_loop(f"{running.url}/count", [{}], clients=3, seconds=0.5)
        assert max(reply.json()[0] for reply in replies) <= 3
    assert cu.post(running.url, {}).status == 0


def test_the_benchmark_counts_another_texts_vector_as_wrong():
    truth = dict(zip("ab", np.eye(2, dtype=np.float32), strict=True))
    content = server.as_answer([truth["a"]], 1, "base64", "any").body
    verdicts = [is_wrong(Reply({"input": [text]}, 200, content, 0, 1), truth) for text in "ab"]
    assert verdicts == [False, True]


def test_the_benchmark_finds_no_wrong_and_no_failed_answer():
    tool = ROOT / "tools" / "serving_benchmark.py"
    command = [sys.executable, tool, "--json", "--rounds", "1", "--seconds", "0.5"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for side in (result["baseline"], result["tuned"]):
        assert (side["wrong"], side["failed"]) == (0, 0)
        assert side["requests"] >= 32
        assert min(side["requests_per_s"], side["p95_ms"]) > 0
