"""Repairs for well-known models, on small models of the same classes."""

import onnx_verify

import torch
import transformers
from chapters import ROOT
from torchvision.models.detection import _utils
from torchvision.ops import MultiScaleRoIAlign, boxes, poolers


class Regions(torch.nn.Module):
    """The three steps of torchvision's detectors that the patch replaces."""

    def __init__(self):
        super().__init__()
        self.pool = MultiScaleRoIAlign(
            ["fine", "coarse"], 2, 2, canonical_scale=8, canonical_level=1
        )

    def forward(self, image, corners, scores):
        sure = scores > 0.3
        corners, scores = corners[sure], scores[sure]
        scores, best = scores.topk(_utils._topk_min(scores, 12, 0))
        kept = corners[best][boxes.batched_nms(corners[best], scores, best % 2, 0.3)]
        maps = {"fine": image, "coarse": image[..., ::2, ::2]}
        return self.pool(maps, [kept], [(32, 32)])


def test_the_patch_for_torchvision(tmp_path, monkeypatch):
    def sample():
        corners = (16 * torch.rand(20, 2, 2)).cumsum(1).flatten(1)
        return {"image": torch.rand(1, 2, 32, 32), "corners": corners, "scores": torch.rand(20)}

    torch.manual_seed(0)
    settings = Regions(), sample(), sample()
    assert "examples/detectors.py" in onnx_verify.verify(*settings, out=tmp_path).faults[0].fix
    patched = {boxes: "batched_nms", _utils: "_topk_min", poolers: "_multiscale_roi_align"}
    for module, name in patched.items():
        monkeypatch.setattr(module, name, getattr(module, name))  # so that it is put back
    example = (ROOT / "verify" / "examples" / "detectors.py").read_text(encoding="utf-8")
    exec(example.partition("# ----")[0], {"__name__": "settings"})
    result = onnx_verify.verify(*settings, out=tmp_path)
    assert result, result


def test_a_hugging_face_model_with_all_that_its_tokenizer_returns(tmp_path):
    def tokens(batch, length):
        ids = torch.randint(50, (batch, length))
        mask = (torch.arange(length) <= torch.arange(batch)[:, None] + 1).long()
        arrays = {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": mask}
        return transformers.BatchEncoding(arrays)

    config = transformers.DistilBertConfig(
        vocab_size=50, dim=16, n_layers=1, n_heads=2, hidden_dim=16
    )
    model = transformers.DistilBertForSequenceClassification(config)
    axes = {key: {0: "batch", 1: "length"} for key in tokens(1, 1)}
    result = onnx_verify.verify(
        model, tokens(2, 5), tokens(3, 7), dynamic_shapes=axes, out=tmp_path
    )
    assert result and result.ports[-1] == "output logits: float [batch, 2]", result


def test_a_bert_whose_dynamic_axes_are_not_declared(tmp_path):
    """It takes a mask of another length than its tokens, on a path that cannot be traced."""
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    )
    example, other = (
        {"input_ids": torch.randint(50, shape), "attention_mask": torch.ones(shape).long()}
        for shape in ((1, 8), (8, 20))
    )
    result = onnx_verify.verify(model, example, other, out=tmp_path)
    assert result and any("512" in limit for limit in result.limits), result
