"""Rows on which two writers of one format are most likely to part. tests/engines uses them too."""

import torch


def awkward_rows(dim, group, top, dtype=torch.float32, random_rows=256):
    """[rows, dim] by name, for a format whose scale brings a group's extreme to the level `top`."""
    generator = torch.Generator().manual_seed(0)
    shape = (16, dim // group, group)

    def normal(*size):
        return torch.randn(size, generator=generator)

    def with_extremes(groups, first, last=None):
        groups[..., 1] = first
        if last is not None:
            groups[..., -2] = last
        return groups

    def halves(low, high):
        """Under a scale of 1, many of these lie midway between two levels."""
        return torch.randint(2 * low, 2 * high + 1, shape, generator=generator) / 2

    signs = torch.tensor([1.0, -1.0]).repeat(8)[:, None]
    sizes = 2 ** torch.linspace(-10, 10, random_rows)[:, None]
    rows = {
        "random": normal(random_rows, dim) * sizes,
        "ties": with_extremes(halves(1 - top, top - 1), top * signs),
        "ties of one sign": with_extremes(halves(0, top), top, 0) * signs[..., None],
        "ties of small floats": with_extremes(halves(-2, 2) / 2, top * signs),
        "both extremes": with_extremes(normal(*shape).clamp(-2, 2), 3 * signs, -3 * signs),
        "constant": normal(*shape[:2], 1).expand(shape),
        "far from zero": normal(*shape) + 100 * signs[..., None],
        "one value": with_extremes(torch.zeros(shape), normal(*shape[:2])),
        "tiny": normal(*shape) * 1e-6,
        "zeros": torch.zeros(shape),
    }
    return {name: each.reshape(-1, dim).to(dtype).contiguous() for name, each in rows.items()}


def differing(rows, ours, theirs):
    """For each kind of row on which the two functions differ, in how many elements they do."""
    counts = {}
    for name, x in rows.items():
        got, expected = ours(x), torch.as_tensor(theirs(x))
        assert got.shape == expected.shape and got.dtype == expected.dtype
        counts[name] = int((got != expected).sum())
    return {name: count for name, count in counts.items() if count}
