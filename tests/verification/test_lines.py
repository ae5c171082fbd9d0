"""Each fault is found, with its line. The lines at fault end in `# here`, and no other is named."""

import re

from onnx_verify.common import lessons as sections

import pytest
from chapters import ROOT, read
from modules import said, verify

FAULTS = {
    "three in one forward": (
        """
        def forward(self, x):
            x = sum(x[:, t] for t in range(x.shape[1]))  # here
            x = x - torch.tensor(np.median(x.detach().numpy()))  # here
            while x.abs().max() > 0.5:  # here
                x = x / 2
            return x""",
        "unrolled.*torch.where|torch.where.*unrolled",
    ),
    "NumPy that the second attempt imitates": (
        """
        def forward(self, x):
            return torch.from_numpy(np.abs(x.numpy()))  # here""",
        "NumPy",
    ),
    "a loop over len": (
        """
        def forward(self, x):
            rows = range(len(x))  # here
            return torch.stack([self.layer(x[n]) for n in rows])""",
        r"x\.shape\[0\] == 2",
    ),
    "no translation": (
        """
        def forward(self, x):
            return torch.linalg.eigvalsh(x.mT @ x)  # here""",
        "no translation",
    ),
    "a GPU": (
        """
        def forward(self, x):
            return x + torch.ones(4, device="cuda:7")  # here""",
        "device=x.device",
    ),
    "a branch on a size that no input has": (
        """
        def forward(self, x):
            if x.shape[0] * x.shape[1] > 5000:  # here
                return 2 * x
            return self.layer(x)""",
        "<= 5000",
    ),
    "a branch behind two other conditions": (
        """
        def forward(self, x):
            if x.shape[0] > 8 and x.shape[1] > 64 and x.shape[1] % 7 == 3:  # here
                return 2 * x
            return x + 1""",
        "Python branches on a size",
    ),
    "a branch that the nearest sizes do not pass": (
        """
        def forward(self, x):
            if x.shape[1] > 40:  # here
                return 2 * x.view(x.shape[0], -1, 13, 4).mean((1, 2))
            return x.mean(1)""",
        "52, 4",
    ),
    "a branch whose nearest size gives NaN": (
        """
        def forward(self, x):
            if x.shape[1] > 40:  # here
                return x * (x.new_ones(()) * (x.shape[1] - 42)).sqrt()
            return x + 1""",
        "<= 40",
    ),
    "a branch that changes nothing at first": (
        """
        def forward(self, x):
            if x.shape[1] > 40:  # here
                x = x[:, :1000]
            return x.sum(1)""",
        "1001",
    ),
    "a window that is frozen": (
        """
        def forward(self, x):
            y = F.avg_pool1d(x.repeat(1, 2, 1).mT, x.shape[1], 1)  # here
            return y + 1""",
        "window",
    ),
    "a wrong translation": (
        """
        def forward(self, x):
            y = F.avg_pool2d(self.layer(x), 2, divisor_override=1)  # here
            return y + 1""",
        "translation of aten.avg_pool2d",
    ),
    "a wrong runtime": (
        """
        def forward(self, x):
            return F.interpolate(x[:, None], (2, 2), mode="bilinear", antialias=True)  # here""",
        "OpenVINO.*antialias",
    ),
    "a buffer that moves slowly": (
        """
        def forward(self, x):
            self.kept = x
            self.mean.lerp_(x.mean((0, 1)), 0.0001)  # here
            return self.layer(x - self.mean)""",
        "changes 'mean'",
    ),
    "a counter that matters later": (
        """
        def forward(self, x):
            self.calls += 1  # here
            return x * (2 if self.calls > 20 else 1)""",
        "changes 'calls'",
    ),
    "a rare random draw": (
        """
        def forward(self, x):
            if random.random() < 0.2:  # here
                x = x.flip(1)
            return self.layer(x)""",
        "random",
    ),
    "a write for the caller alone": (
        """
        def forward(self, x):
            y = self.layer(x)
            x += 1  # here
            return y""",
        "writes into its argument 'x'",
    ),
}


def assert_names_the_marked_lines(result, folder):
    source = (folder / f"{folder.name}.py").read_text().splitlines()
    marked = [number for number, line in enumerate(source, 1) if line.endswith("# here")]
    named = [re.search(r"\.py:(\d+): ", fault.where) for fault in result.faults]
    assert all(named) and sorted(int(found[1]) for found in named) == marked, result
    assert result.verdict == "failed" and not result and not (folder / "out").exists()


@pytest.mark.parametrize("name", FAULTS)
def test_names_the_line(name, tmp_path):
    forward, pattern = FAULTS[name]
    result = verify(tmp_path, forward)
    assert_names_the_marked_lines(result, tmp_path)
    assert re.search(pattern, said(result)), result


def test_a_fault_behind_numpy_is_found_in_its_submodule_alone(tmp_path):
    forward = """
        def forward(self, x):
            return torch.from_numpy(np.median(x.numpy()[None], 0))  # here"""
    more = """
        class Loop(nn.Module):
            def forward(self, x):
                return sum(x[:, t] for t in range(x.shape[1]))  # here

        subject = nn.Sequential(subject, Loop())"""
    assert_names_the_marked_lines(verify(tmp_path, forward, more), tmp_path)


def test_a_cache_in_an_argument_is_lost_state(tmp_path):
    forward = """
        def forward(self, x, cache):
            cache[0] = x.mean()  # here
            return x + cache.sum()"""
    more = "inputs['cache'], other_inputs['cache'] = torch.randn(2, 3)"
    assert_names_the_marked_lines(verify(tmp_path, forward, more), tmp_path)


def test_each_section_that_a_finding_names_exists():
    named = [one for one in vars(sections).values() if isinstance(one, sections.Lesson)]
    assert len(named) > 10
    for chapter, title in named:
        cells = read(ROOT / "notebooks" / f"{chapter}.ipynb").cells
        assert any(f"# {title}\n" in cell.source for cell in cells), title


def test_a_node_that_the_doctor_blames_leads_to_its_line(tmp_path):
    forward = """
        def forward(self, x):
            y = self.layer(x)
            return torch.linalg.det(y.mT @ y)  # here"""
    result = verify(tmp_path, forward)
    assert_names_the_marked_lines(result, tmp_path)
    assert "(Det)" in said(result)
