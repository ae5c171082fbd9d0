import course_utils  # noqa: F401 (it switches telemetry off)

import numpy as np
import torch
import verify_benchmark
from verify_models import Task


def test_a_peer_whose_answer_depends_on_its_batch_is_not_eligible(tmp_path):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    # Later rows are larger, so they change the one scale that quantize_dynamic gives a batch.
    sizes = np.arange(1, 5)[:, None]
    feeds = [{"input": (sizes * rng.normal(size=(4, 64))).astype(np.float32)} for _ in range(8)]
    small = {"input": feeds[0]["input"][:1]}
    task = Task(torch.nn.Linear(64, 64), "cosine", small, feeds[0], feeds[:4], feeds[4:], False)

    result = verify_benchmark.race_model(task, tmp_path, ["onnxruntime", "quantize_dynamic"], 6)

    for sides in result.values():
        assert sides["shipped"]["eligible"] and sides["onnxruntime"]["eligible"]
        assert sides["quantize_dynamic"]["meets_quality"]
        assert not sides["quantize_dynamic"]["eligible"]
        best = verify_benchmark.summary("tiny", "small", sides)["times the best eligible peer"]
        assert "quantize_dynamic" not in best
    assert "Geometric mean" in verify_benchmark.as_text({"tiny": result})
