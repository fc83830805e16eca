"""The attention of transformers' DeepSeek and Gemma 4 against the oracle, on tiny random models.

The oracle is never given their masks. Each test says in attnlab's terms what the layer is, and its
controls show that the layer is not what a change of any one term would make it.
"""

import math
import sys
from types import SimpleNamespace

import pytest
import torch
import transformers

import attnlab

TOKENS = 37
STEPS = [TOKENS - 8, 7, 1]
"""A prompt, a chunk on the cache, and a decode step."""
TINY = {"vocab_size": 64, "hidden_size": 32, "num_attention_heads": 4, "initializer_range": 0.2}
LATENT, ROTARY, PLAIN = 24, 8, 16
YARN = {"rope_type": "yarn", "factor": 40.0, "mscale": 1.0, "mscale_all_dim": 1.0}
MLA = TINY | {
    "num_hidden_layers": 1,
    "num_key_value_heads": 4,
    "intermediate_size": 32,
    "q_lora_rank": 16,
    "kv_lora_rank": LATENT,
    "qk_rope_head_dim": ROTARY,
    "qk_nope_head_dim": PLAIN,
    "v_head_dim": 12,
    "max_position_embeddings": 163840,
    "rope_parameters": YARN | {"rope_theta": 1e4, "original_max_position_embeddings": 4096},
}
MLA_SCALE = (1 + 0.1 * math.log(YARN["factor"])) ** 2 / math.sqrt(PLAIN + ROTARY)


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def build(config):
    return transformers.AutoModel.from_config(config, attn_implementation="eager").eval()


def record(monkeypatch, owner, name):
    """The list of the calls that are made from now on."""
    calls, function = [], getattr(owner, name)

    def recording(*arguments, **options):
        result = function(*arguments, **options)
        calls.append(SimpleNamespace(arguments=arguments, result=result))
        return result

    monkeypatch.setattr(owner, name, recording)
    return calls


def record_attention(monkeypatch, model):
    return record(monkeypatch, sys.modules[type(model).__module__], "eager_attention_forward")


def by_token(x):
    return x[0].transpose(0, 1)


def tensors_of(call):
    """q, k, v and out, as [tokens, heads, dim]."""
    return *(by_token(x) for x in call.arguments[1:4]), call.result[0][0]


def run_in_steps(model):
    cache = transformers.DynamicCache(config=model.config)
    for tokens in torch.randint(TINY["vocab_size"], (1, TOKENS)).split(STEPS, 1):
        model(tokens, cache=cache, use_cache=True)


def oracle_out(**options):
    return attnlab.attention(**options)[0]


def assert_only_these_terms_fit(out, oracle, terms, controls):
    def error(options):
        return float((oracle(**options) - out).abs().max() / out.abs().max())

    assert error(terms) < 1e-5
    for control in controls:
        assert error(terms | control) > 1e-2, control


def assert_absorbed_form_fits(call, expansion, terms, controls):
    """transformers expands the latent for each head. Kernels move those weights to q and out."""
    q, _, _, out = tensors_of(call)
    weights = call.arguments[0].kv_b_proj.weight.double().view(q.shape[1], -1, LATENT)
    to_key, to_value = weights[:, :PLAIN], weights[:, PLAIN:]
    absorbed = torch.einsum("thp,hpl->thl", q[..., :PLAIN].double(), to_key)
    absorbed = torch.cat([absorbed, q[..., PLAIN:]], -1)
    k = by_token(torch.cat(expansion.arguments, -1)).double()
    assert k.shape[1:] == (1, LATENT + ROTARY)

    def oracle(**options):
        return torch.einsum("thl,hvl->thv", attnlab.attention(absorbed, k, **options)[0], to_value)

    terms = {"latent": True, "v_dim": LATENT, "scale": MLA_SCALE} | terms
    from_the_last_channels = {"latent": False, "v_dim": None, "v": k[..., -LATENT:]}
    assert_only_these_terms_fit(out, oracle, terms, [from_the_last_channels, *controls])


def test_deepseek_v3_is_latent_attention(monkeypatch):
    model = build(transformers.DeepseekV3Config(**MLA))
    calls = record_attention(monkeypatch, model)
    expansions = record(monkeypatch, model.layers[0].self_attn, "expand_kv")
    run_in_steps(model)
    assert [len(tensors_of(call)[0]) for call in calls] == STEPS
    without_yarn, of_the_cached_dim = {"scale": (PLAIN + ROTARY) ** -0.5}, {"scale": None}
    for call, expansion in zip(calls, expansions, strict=True):
        assert_absorbed_form_fits(call, expansion, {}, [without_yarn, of_the_cached_dim])


def test_deepseek_v32_is_latent_attention_on_listed_keys(monkeypatch):
    indexer = {"index_topk": 6, "index_head_dim": 16, "index_n_heads": 4}
    model = build(transformers.DeepseekV32Config(**MLA, **indexer))
    layer = model.layers[0].self_attn
    calls = record_attention(monkeypatch, model)
    expansions = record(monkeypatch, layer, "expand_kv")
    choices = record(monkeypatch, layer.indexer, "forward")
    run_in_steps(model)
    assert [len(tensors_of(call)[0]) for call in calls] == STEPS
    for call, expansion, choice in zip(calls, expansions, choices, strict=True):
        lists = choice.result[0]
        controls = [{"indices": None}, {"indices": lists[:, 1:]}]
        assert_absorbed_form_fits(call, expansion, {"indices": lists}, controls)


@pytest.mark.parametrize(
    ("kind", "ratio"), [("compressed_sparse_attention", 4), ("heavily_compressed_attention", 8)]
)
def test_deepseek_v4_is_a_window_with_sinks_and_extra_keys(monkeypatch, kind, ratio):
    dim, window = 32, 5
    config = transformers.DeepseekV4Config(
        **TINY,
        num_hidden_layers=1,
        layer_types=[kind],
        compress_rates={kind: ratio},
        head_dim=dim,
        sliding_window=window,
        q_lora_rank=16,
        index_topk=3,
        index_head_dim=16,
        index_n_heads=4,
        n_routed_experts=2,
        num_experts_per_tok=1,
        moe_intermediate_size=16,
        o_groups=2,
        o_lora_rank=8,
        partial_rotary_factor=0.25,
    )
    model = build(config)
    layer = model.layers[0].self_attn
    layer.sinks.normal_()
    calls = record_attention(monkeypatch, model)
    poolings = record(monkeypatch, layer.compressor, "forward")
    indexer = layer.compressor.indexer
    choices = indexer and record(monkeypatch, indexer, "forward")
    run_in_steps(model)

    for step, positions in enumerate(torch.arange(TOKENS).split(STEPS)):
        q, k, _, out = tensors_of(calls[step])
        pooled = by_token(poolings[step].result[0])
        if choices:
            lists = choices[step].result[0]
        else:
            groups = torch.arange(len(pooled))
            lists = torch.where((groups + 1) * ratio - 1 <= positions[:, None], groups, -1)
        terms = {"q": q, "k": k[: -len(pooled)], "latent": True, "v_dim": dim, "window": window}
        terms |= {"sink_logits": layer.sinks, "extra_keys": pooled, "extra_indices": lists}
        controls = [
            {"window": window - 1},
            {"sink_logits": None},
            {"extra_keys": None, "extra_indices": None},
            {"extra_indices": lists[:, 1:]},
        ]
        assert_only_these_terms_fit(out, oracle_out, terms, controls)
        attnlab.assert_close(out, **terms)


def test_gemma_4_has_a_scale_of_1_and_spans_under_its_window_alone(monkeypatch):
    window, images = 6, [[0, 3], [9, 20], [21, 25], [TOKENS - 2, TOKENS]]
    text = transformers.Gemma4TextConfig(
        **TINY,
        num_hidden_layers=2,
        layer_types=["sliding_attention", "full_attention"],
        num_key_value_heads=2,
        head_dim=8,
        sliding_window=window,
        num_global_key_value_heads=1,
        global_head_dim=16,
        attention_k_eq_v=True,
        intermediate_size=32,
        hidden_size_per_layer_input=0,
        use_bidirectional_attention="vision",
    )
    model = build(transformers.Gemma4Config(text_config=text))
    calls = record_attention(monkeypatch, model)
    in_image = torch.zeros(1, TOKENS, dtype=torch.long)
    for begin, end in images:
        in_image[0, begin:end] = 1
    model(torch.randint(TINY["vocab_size"], (1, TOKENS)), mm_token_type_ids=in_image)

    local = {"window": window, "spans": images}
    longer = [[begin, min(end + 1, TOKENS)] for begin, end in images]
    not_local = [{"spans": None}, {"spans": longer}, {"window": window + 1}]
    layers = [((2, 8), local, not_local), ((1, 16), {}, [{"spans": images}, {"window": window}])]
    for call, (shape, terms, controls) in zip(calls, layers, strict=True):
        q, k, v, out = tensors_of(call)
        assert k.shape[1:] == shape
        terms = terms | {"q": q, "k": k, "v": v, "scale": 1.0}
        assert_only_these_terms_fit(out, oracle_out, terms, [{"scale": None}, *controls])
        attnlab.assert_close(out, **terms)
