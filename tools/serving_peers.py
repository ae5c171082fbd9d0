"""The other sides of serving_benchmark.py: the same application, around other runtimes.

The benchmark copies this file beside server.py, the tokenizer and `workers.json`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import server
import uvicorn

HERE = Path(__file__).parent


def in_pytorch(plan: dict[str, Any]) -> server.Worker:
    import torch
    import torch._inductor.config
    import transformers

    torch.set_num_threads(plan["threads_each"])
    kind = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}[plan["precision"]]
    bert = transformers.AutoModel.from_pretrained(plan["weights"], dtype=kind).eval()

    def embed(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = bert(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        return torch.nn.functional.normalize((tokens * mask[..., None]).sum(dim=1), dim=1)

    torch._inductor.config.freezing = True
    call = torch.compile(embed, dynamic=True) if plan["runtime"] == "compiled" else embed

    @torch.no_grad()
    def worker(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return call(torch.tensor(ids), torch.tensor(mask)).numpy()

    for rows in (1, 3):  # compile now, and not in several threads at once
        worker(*server.padded([[101, 102]] * rows))
    return worker


def in_onnxruntime(plan: dict[str, Any]) -> server.Worker:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = plan["threads_each"]
    session = ort.InferenceSession(Path(plan["exports"], "dynamic.onnx"), options)
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def main(port: int) -> None:
    plan = json.loads((HERE / "workers.json").read_bytes())
    if plan["runtime"] == "openvino":
        workers = server.load_workers(Path(plan["exports"]))
    else:
        make_worker = in_onnxruntime if plan["runtime"] == "onnxruntime" else in_pytorch
        workers = [make_worker(plan)] * plan["workers"]
    server.LIKENESS = plan["likeness"]
    tokenizer = server.load_tokenizer(HERE)
    app = server.create_app(tokenizer, workers, plan["batch_tokens"])
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False)


if __name__ == "__main__":
    main(int(sys.argv[-1]))
