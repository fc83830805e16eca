"""What attnlab reads from a config, against what transformers' model does with it.

Each model runs on the meta device, where nothing is allocated, with an attention function that only
notes what it is given.
"""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_MAPPING,
    AttentionInterface,
    AttentionMaskInterface,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.models.step3p7.modeling_step3p7 import Step3p7TextModel

PROGRAM = Path(__file__).parents[2] / "build" / "bin" / "attnlab"

# Every other family must get a message, or be refused.
UNDERSTOOD_FAMILIES = """
afmoe apertus arcee aria_text axk1 axk2 bailing_hybrid bamba beam bitnet bloom codegen cohere
cohere2 cwm dbrx deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 dots1 ernie4_5 ernie4_5_moe exaone
exaone4 exaone_moe falcon falcon_h1 flex_olmo fuyu gemma gemma2 gemma3 gemma3_text gemma3n
gemma3n_text gemma4 gemma4_text gemma4_unified gemma4_unified_text glm glm4 glm4_moe glm4_moe_lite
glm_moe_dsa got_ocr2 gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox gpt_oss gptj granite granite_swa
granitemoe granitemoe_swa granitemoehybrid granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe
hy_v3 internlm3 iquestcoder jais2 jamba kimi_linear laguna lfm2 lfm2_moe llama llama4 llama4_text
mellum mimo_v2_flash minicpm3 minimax_m2 minimax_m3_vl_text ministral ministral3 mistral mixtral mpt
nanochat nemotron nemotron_h olmo olmo2 olmo3 olmo_hybrid olmoe opt persimmon phi phi3 phimoe qwen2
qwen2_5_vl_text qwen2_moe qwen2_vl_text qwen3 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text
qwen3_moe qwen3_next qwen3_vl_moe_text qwen3_vl_text sarvam_mla sarvam_moe seed_oss smollm3
solar_open stablelm starcoder2 step3p5 vaultgemma youtu
"""
UNDERSTOOD = UNDERSTOOD_FAMILIES.split()

YARN = {"rope_type": "yarn", "factor": 40.0, "mscale": 1.0, "mscale_all_dim": 0.7}
WINDOWS = {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 10}
LOCAL, GLOBAL, LINEAR = "sliding_attention", "full_attention", "linear_attention"

# What some classes' defaults lack to run at all.
COMPLETIONS = {
    "bamba": {"attn_layer_indices": [9, 18]},
    "dbrx": {"attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "dots1": {"n_routed_experts": 8, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "glm4_moe": {"head_dim": 128},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 16},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2": {"full_attn_idxs": [2, 5, 8]},
    "lfm2_moe": {"layer_types": ["conv", GLOBAL] * 16},
    "minimax_m3_vl_text": {"layer_types": [GLOBAL] * 3 + ["minimax_m3_sparse"] * 57},
    "step3p5": {"layer_types": [GLOBAL] * 45, "sliding_window": 512},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
}

# Keys as the models' makers write them, which the defaults leave off.
VARIANTS = [
    ("qwen2", WINDOWS),
    ("qwen3", WINDOWS),
    ("qwen2_moe", WINDOWS),
    ("qwen3_moe", WINDOWS),
    ("smollm3", {"use_sliding_window": True, "sliding_window": 64}),
    ("phi3", {"sliding_window": 2047}),
    ("starcoder2", {"sliding_window": 4096}),
    ("mixtral", {"sliding_window": 4096}),
    ("llama", {"rope_scaling": YARN, "num_key_value_heads": 8}),
    ("deepseek_v2", {"rope_scaling": YARN}),
    ("deepseek_v3", {"rope_scaling": YARN}),
    ("deepseek_v32", {"rope_scaling": YARN, "index_topk": 512}),
    ("glm_moe_dsa", {"index_topk_freq": 4}),
    ("deepseek_v4", {"compress_ratios": [0, 0] + [4, 128] * 20 + [4, 0], "rope_scaling": YARN}),
    ("gemma2", {"query_pre_attn_scalar": 144, "attn_logit_softcapping": 20.0}),
    ("gemma3_text", {"query_pre_attn_scalar": 168, "sliding_window_pattern": 4}),
    ("gemma3n_text", {"num_kv_shared_layers": 10}),
    ("gemma4_text", {"attention_k_eq_v": True, "num_global_key_value_heads": 2}),
    ("gemma4_text", {"num_global_key_value_heads": 2, "num_kv_shared_layers": 12}),
    ("gemma4_text", {"num_hidden_layers": 8, "global_head_dim": 128}),
    ("granite", {"attention_multiplier": 0.0078125}),
    ("gpt2", {"scale_attn_weights": False}),
    ("falcon", {"new_decoder_architecture": True, "num_attention_heads": 8, "num_kv_heads": 2}),
    ("llama4_text", {"no_rope_layers": [1, 0] * 24, "interleave_moe_layer_step": 2}),
    (
        "laguna",
        {"layer_types": [GLOBAL, LOCAL] * 20, "num_attention_heads_per_layer": [48, 64] * 20},
    ),
    ("mellum", {"layer_types": [LOCAL, GLOBAL] * 14}),
    ("mimo_v2_flash", {"hybrid_layer_pattern": [0, 1, 1, 1, 1, 0] + [1, 1, 1, 1, 1, 0] * 7}),
    ("qwen3_next", {"full_attention_interval": 3}),
    ("jamba", {"attn_layer_period": 4, "attn_layer_offset": 1, "mamba_d_state": 32}),
    ("lfm2", {"full_attn_idxs": [2, 5], "conv_L_cache": 5}),
    ("nemotron_h", {"hybrid_override_pattern": "M-M*EM", "num_hidden_layers": 6}),
    (
        "step3p5",
        {
            "layer_types": [GLOBAL, LOCAL, LOCAL] * 15,
            "sliding_window": 512,
            "attention_other_setting": {"attention_type": LOCAL, "num_attention_heads": 96},
        },
    ),
    (
        "kimi_linear",
        {
            "num_hidden_layers": 4,
            "linear_attn_config": {
                "full_attn_layers": [3],
                "kda_layers": [1, 2, 4],
                "num_heads": 16,
                "head_dim": 64,
                "short_conv_kernel_size": 3,
            },
        },
    ),
    (
        "minimax_m3_vl_text",
        {
            "layer_types": None,
            "sparse_attention_config": {
                "sparse_attention_freq": [0, 1, 1] * 20,
                "sparse_block_size": 64,
                "sparse_topk_blocks": 8,
                "sparse_index_dim": 96,
            },
        },
    ),
]


def note_mask(batch_size, q_length, kv_length, local_size=None, **_):
    mask = torch.zeros(batch_size, 1, q_length, kv_length, device="meta")
    mask.reach = local_size
    return mask


def note_attention(module, q, k, v, attention_mask, scaling=None, **options):
    lists = [
        options[name] for name in ("indices", "block_indices") if options.get(name) is not None
    ]
    reach = getattr(attention_mask, "reach", None) or options.get("sliding_window")
    module.key_is_value = k is v
    module.noted = {
        "q_heads": q.shape[1],
        "kv_heads": k.shape[1],
        "head_dim": q.shape[-1],
        "v_dim": v.shape[-1],
        "scale": scaling or q.shape[-1] ** -0.5,
        "reach": reach,
        "softcap": options.get("softcap"),
        "sink_logits": options.get("s_aux") is not None,
        "top_k": lists[0].shape[-1] if lists else None,
    }
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[-1]), None


AttentionInterface.register("noting", note_attention)
AttentionMaskInterface.register("noting", note_mask)


def stored_bytes(cache, *names):
    tensors = [each for name in names for each in getattr(cache, name, {}).values()]
    return sum(each.nbytes for each in tensors if each is not None)


def cache_facts(cache, tokens, key_is_value):
    sides = [getattr(cache, name, None) for name in ["keys", "values"][: 2 - key_is_value]]
    per_token = sum(side[0, :, 0].nbytes for side in sides if side is not None and side.ndim == 4)
    return {
        # A pool that is still open may have a place already.
        "token_bytes": per_token + stored_bytes(cache, "compressed_states") // tokens,
        "state_bytes": stored_bytes(cache, "conv_states", "recurrent_states", "compression_tails"),
    }


def their_model(config):
    if config.model_type == "step3p5":  # transformers has it only as a part of a larger model
        model_class = Step3p7TextModel
    else:
        model_class = (
            MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None) or MODEL_MAPPING[type(config)]
        )
    # These compute attention themselves, so only their caches are compared.
    is_closed = config.model_type in ("bloom", "gpt_neo", "mpt")
    with torch.device("meta"):
        return model_class._from_config(
            config, attn_implementation="eager" if is_closed else "noting", dtype=torch.bfloat16
        )


def their_layers(model):
    for module in model.modules():
        if type(module).__name__.endswith("Experts"):  # routing needs real numbers
            module.forward = lambda states, *_, **__: states
    # Enough to fill every list. Recurrent layers have none, and take their tokens one by one.
    has_lists = any("Indexer" in type(module).__name__ for module in model.modules())
    tokens = 4096 if has_lists else 2
    with torch.no_grad():
        ids = torch.zeros(1, tokens, dtype=torch.long, device="meta")
        caches = model.eval()(input_ids=ids, use_cache=True).past_key_values.layers
    attending = {each.layer_idx: each for each in model.modules() if hasattr(each, "noted")}
    layers = []
    for number, cache in enumerate(caches):
        module = attending.get(number)
        facts = cache_facts(cache, tokens, getattr(module, "key_is_value", False))
        layers.append(facts | getattr(module, "noted", {}))
    if model.config.model_type == "opt":  # it scales q itself
        for facts in layers:
            facts["scale"] *= facts["head_dim"] ** -0.5
    return layers


def run(*arguments):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True, check=False
    )


def expanded_heads(path, kind):
    flags = ["--model", path, "--layer", kind, "--no-latent", "--dry-run", "--limit", 1]
    names, cells = (
        line.split(",") for line in run("replay", "generated", *flags).stdout.splitlines()
    )
    return {name: int(cells[names.index(name)]) for name in ("kv_heads", "head_dim", "v_dim")}


def our_kind(path, words):
    name, _, token_bytes, state_bytes, *pairs = words
    facts = {"token_bytes": int(token_bytes), "state_bytes": int(state_bytes)}
    if pairs == ["no", "attention"]:
        return facts
    axes = dict(pair.split("=") for pair in pairs)

    def number(*names):
        return next((float(axes[name]) for name in names if name in axes), None)

    facts |= {
        name: number(name) for name in ("q_heads", "kv_heads", "head_dim", "softcap", "top_k")
    }
    facts |= {
        "v_dim": number("v_dim", "head_dim"),
        "scale": pytest.approx(number("scale") or facts["head_dim"] ** -0.5),
        "reach": number("window", "local_block"),
        "sink_logits": "sink_logits" in axes,
    }
    # transformers caches the latent vector, and attends in the expanded form.
    return facts | expanded_heads(path, name) if "latent" in axes else facts


def our_layers(path):
    """None if the config was refused, or something in it was not understood."""
    result = run("list", "models", "--model", path)
    assert result.returncode in (0, 2), result.stderr
    print(result.stderr, end="")
    if result.returncode != 0 or "not understood" in result.stderr:
        return None
    kinds, places = (table.splitlines()[1:] for table in result.stdout.split("\n\n"))
    rows = [line.removeprefix(str(path)).split() for line in kinds]
    facts = {words[0]: our_kind(path, words) for words in rows}
    layers = {}
    for name, numbers in map(str.split, places):
        for ends in (part.split("-") for part in numbers.split(",")):
            layers |= dict.fromkeys(range(int(ends[0]), int(ends[-1]) + 1), facts[name])
    return [layers[number] for number in range(len(layers))]


def assert_same_layers(ours, theirs):
    has_noted = any("q_heads" in layer for layer in theirs)
    for number, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        assert their == (our if has_noted else {name: our[name] for name in their}), number


def written(path, keys):
    path.write_text(json.dumps(keys))
    return path


def saved_and_short(folder, family, keys):
    """A config as transformers saves it, and one that leaves all it can to the class's defaults."""
    keys = COMPLETIONS.get(family, {}) | keys
    config = CONFIG_MAPPING[family](**json.loads(json.dumps(keys)))
    saved = json.loads(config.to_json_string(use_diff=False))
    text = config.get_text_config(decoder=True)
    sizes = ("hidden_size", "num_attention_heads", "num_hidden_layers", "vocab_size")
    short = {name: saved.get(config.attribute_map.get(name, name)) for name in sizes}
    short["model_type"] = family
    return text, written(folder / "saved.json", saved), written(folder / "short.json", short | keys)


@pytest.mark.parametrize("family", sorted({*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *UNDERSTOOD}))
def test_every_family_is_read_rightly_or_says_so(family, tmp_path):
    if family == "gemma4_assistant":
        pytest.skip("its class has no valid defaults")
    config, saved, short = saved_and_short(tmp_path, family, {})
    readings = [our_layers(saved), our_layers(short)]
    assert (readings[0] is not None) == (family in UNDERSTOOD)
    if readings == [None, None]:
        return
    model = their_model(config)
    theirs = their_layers(model)
    for ours in filter(None, readings):
        assert_same_layers(ours, theirs)

    # Its class says what it is, whatever its model_type.
    if type(model).__name__.endswith(("ForCausalLM", "LMHeadModel")):
        keys = json.loads(config.to_json_string(use_diff=False))
        keys |= {"model_type": "renamed", "architectures": [type(model).__name__]}
        assert_same_layers(our_layers(written(tmp_path / "renamed.json", keys)), theirs)


@pytest.mark.parametrize(("family", "keys"), VARIANTS, ids=[family for family, _ in VARIANTS])
def test_keys_that_change_the_layers(family, keys, tmp_path):
    config, saved, short = saved_and_short(tmp_path, family, keys)
    theirs = their_layers(their_model(config))
    assert_same_layers(our_layers(short), theirs)
    assert_same_layers(our_layers(saved), theirs)


@pytest.mark.parametrize("family", UNDERSTOOD)
def test_weights_are_estimated_closely(family, tmp_path):
    config, saved, _ = saved_and_short(tmp_path, family, {})
    flags = [
        "--model",
        saved,
        "--prompt",
        1,
        "--memory",
        "1000000GiB",
        "--memory-only",
        "--batch",
        1,
    ]
    rows = [line.split() for line in run("tune", *flags).stdout.splitlines()]
    ours = next(int(row[3]) for row in rows if row[:1] == ["weights"]) / 2
    assert ours == pytest.approx(
        sum(each.numel() for each in their_model(config).parameters()), rel=0.1
    )
