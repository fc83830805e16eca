"""The oracle against every Attention case that the onnx package generates."""

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node
from onnx.backend.test.case.node import attention  # noqa: F401  importing it generates the cases

import attnlab

# An "expanded" case is the same data for the operator's definition in other operators.
CASES = [case for case in node._NodeTestCases if case.model.graph.node[0].op_type == "Attention"]
INPUTS = ("q", "k", "v", "mask", "past_k", "past_v", "valid_keys")


def sequences(case):
    """For each entry of the batch: expected out, q, k, v, and attnlab's options."""
    operator = case.model.graph.node[0]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in operator.attribute}
    ((arrays, (out, *_)),) = case.data_sets
    given = dict(zip((role for role, name in zip(INPUTS, operator.input) if name), arrays))

    def tokens_first(x, heads):
        return x.swapaxes(1, 2) if x.ndim == 4 else x.reshape(*x.shape[:2], attributes[heads], -1)

    out, q = (tokens_first(x, "q_num_heads") for x in (out, given["q"]))
    k, v = (tokens_first(given[name], "kv_num_heads") for name in "kv")
    past = given["past_k"].shape[2] if "past_k" in given else 0
    if "past_k" in given:
        k = np.concatenate([given["past_k"].swapaxes(1, 2), k], 1)
        v = np.concatenate([given["past_v"].swapaxes(1, 2), v], 1)

    left, right = (attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    causal = bool(attributes.get("is_causal"))
    shared = {
        "causal": causal,
        "window": left + 1 if left >= 0 else None,
        "lookahead": right if right >= 0 and not causal else None,
        "scale": attributes.get("scale"),
        "softcap": attributes.get("softcap") or None,
    }
    for entry in range(len(q)):
        keys = given["valid_keys"][entry] if "valid_keys" in given else k.shape[1]
        options = shared | {"q_offset": keys - q.shape[1] if "valid_keys" in given else past}
        if "mask" in given:
            mask = given["mask"]
            boolean = mask.dtype == bool
            short = [(0, 0)] * (mask.ndim - 1) + [(0, k.shape[1] - mask.shape[-1])]
            mask = np.pad(mask, short, constant_values=False if boolean else -np.inf)
            mask = np.broadcast_to(mask, (len(q), q.shape[2], q.shape[1], k.shape[1]))
            options["mask" if boolean else "bias"] = mask[entry, :, :, :keys].swapaxes(0, 1)
        yield out[entry], q[entry], k[entry, :keys], v[entry, :keys], options


def test_the_cases_include_windows():
    assert len(CASES) >= 90
    assert sum("window" in case.name for case in CASES) >= 5


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_oracle_agrees(case):
    for expected, q, k, v, options in sequences(case):
        out, _ = attnlab.attention(q, k, v, **options)
        # onnx computes each step in the inputs' dtype.
        tolerance = {"float32": 2**-18, "float16": 2**-8, "bfloat16": 2**-5}[q.dtype.name]
        np.testing.assert_allclose(expected.astype(float), out, rtol=tolerance, atol=1e-7)
        attnlab.assert_close(expected, q, k, v, **options)
