"""Findings whose fix changes the settings or the module's interface. Each fix ends in a folder."""

import pytest
from modules import PLAIN, said, verify

EACH = "for one in inputs, other_inputs: "
ENCODER = """
layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
subject.encoder = nn.TransformerEncoder(layer, 1, enable_nested_tensor={})
for one in inputs, other_inputs:
    rows, length, _ = one["x"].shape
    one["padding"] = torch.arange(length) >= length - torch.arange(rows)[:, None]
"""
PADDED = "def forward(self, x, padding):\n    return self.encoder(x, src_key_padding_mask=padding)"
SCALED = "def forward(self, x, scale):\n    return x * scale"
GPU = "def forward(self, x):\n    return x + torch.ones(4, device={})"
STORES = "def forward(self, x, cache):\n    cache += x.mean()\n    return self.layer(x)"
CACHE = f"{EACH}one['cache'] = torch.rand(4)"
SCRIPTED = "subject = torch.jit.script(subject.eval())"
BY_HAND = """original, subject = subject, __file__ + ".onnx"
axes = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
torch.onnx.export(original, (inputs["x"],), subject, dynamo=False, **axes)"""

# Words of the fix, the faulty forward and settings, and then both after that fix.
FIXES = {
    "device=x.device": ((GPU.format("'cuda'"), ""), (GPU.format("x.device"), "")),
    ".float()": (
        (PLAIN, f"{EACH}one['x'] = one['x'].double()"),
        (PLAIN, f"{EACH}one['x'] = one['x'].double().float()"),
    ),
    "Call .float() on the module": (
        (PLAIN, "subject.bfloat16()"),
        (PLAIN, "subject.bfloat16().float()"),
    ),
    "Give it as a tensor in every dict": (
        (SCALED, "inputs['scale'], other_inputs['scale'] = 2.0, 3.0"),
        (SCALED, "inputs['scale'], other_inputs['scale'] = torch.tensor([2.0, 3.0])"),
    ),
    "Add it to dynamic_shapes": (
        (PLAIN, "dynamic_shapes = {'x': {0: 'batch'}}"),
        (PLAIN, "dynamic_shapes = {'x': {0: 'batch', 1: 'length'}}"),
    ),
    "Make 'mean' an argument of forward": (
        ("def forward(self, x):\n    self.mean += x.mean()\n    return x - self.mean", ""),
        (
            "def forward(self, x, mean):\n    return x - mean - x.mean(), mean + x.mean()",
            f"{EACH}one['mean'] = torch.rand(4)",
        ),
    ),
    "F.dropout needs training=self.training": (
        ("def forward(self, x):\n    return F.dropout(x)", ""),
        ("def forward(self, x):\n    return F.dropout(x + 1, training=self.training)", ""),
    ),
    "Return the new value as one more output": ((STORES, CACHE), (f"{STORES}, cache", CACHE)),
    "Return the same tensors for all inputs": (
        ("def forward(self, x):\n    return [self.layer(row) for row in x]", ""),
        (PLAIN, ""),
    ),
    "enable_nested_tensor=False": ((PADDED, ENCODER.format(True)), (PADDED, ENCODER.format(False))),
    "leave it out with keep_outputs": (
        (f"{PLAIN}, x.log()", ""),
        (f"{PLAIN}, x.log()", "keep_outputs = ['output_0']"),
    ),
    "Give other_inputs other values": (
        (PLAIN, "other_inputs = inputs"),
        (PLAIN, "other_inputs = {'x': inputs['x'] + 1}"),
    ),
    "from before torch.jit.script": (
        (PLAIN, "subject.layer = torch.jit.script(subject.layer)"),
        (PLAIN, ""),
    ),
    "by hand with dynamo=False": ((PLAIN, SCRIPTED), (PLAIN, f"{SCRIPTED}\n{BY_HAND}")),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("words", FIXES)
def test_the_fix_works(tmp_path, words):
    faulty, repaired = FIXES[words]
    (before := tmp_path / "before").mkdir()
    assert not (result := verify(before, *faulty)) and words in said(result), said(result)
    assert (result := verify(tmp_path, *repaired)), said(result)
