"""Requests that are served together get what stock transformers gives each alone."""

import pytest
import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import attnlab
from serve_model import DEFAULT_MODEL, QUESTIONS, Request, attention_of, chat_prompt, sample, serve

TINY = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
TINY_TEXT = TINY | {"num_key_value_heads": 2, "vocab_size": 100, "initializer_range": 0.2}


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def real():
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
        model = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype="float32")
    except OSError as error:
        pytest.skip(f"{DEFAULT_MODEL} cannot be downloaded: {error}")
    return model, tokenizer


def alone(model, prompt, request, end_token):
    generator = torch.Generator().manual_seed(request.seed)
    tokens = []
    output = model(prompt[None], use_cache=True)
    while True:
        tokens.append(sample(output.logits[0, -1], generator))
        if tokens[-1] == end_token or len(tokens) == request.max_new_tokens:
            return tokens
        output = model(torch.tensor([tokens[-1:]]), cache=output.cache)


def assert_logits_as_alone(model, prompt, request, **inputs):
    ids = torch.cat([prompt, torch.tensor(request.tokens[:-1], dtype=torch.long)])
    logits = model(ids[None], **inputs).logits[0, len(prompt) - 1 :]
    torch.testing.assert_close(torch.stack(request.logits), logits, rtol=1e-4, atol=1e-4)


def test_a_real_model_gives_the_same_tokens(real):
    model, tokenizer = real
    prompts = [chat_prompt(tokenizer, question) for question in QUESTIONS]
    embed, end = model.get_input_embeddings(), tokenizer.eos_token_id
    requests = [Request(embed(ids), 3 * n, 24, seed=n) for n, ids in enumerate(prompts)]
    serve(model.model, model.lm_head, requests, end)
    for prompt, request in zip(prompts, requests):
        assert request.tokens == alone(model, prompt, request, end)
    assert len({len(each.tokens) for each in requests if each.tokens[-1] == end}) >= 2


def test_the_kernels_hold_on_a_real_models_activations(real):
    model, tokenizer = real
    layers = []

    def capture(module, q, k, v, mask, **options):
        layers.append([x[0].transpose(0, 1) for x in (q, k, v)])
        return sdpa_attention_forward(module, q, k, v, mask, **options)

    with attention_of(model, capture):
        model(chat_prompt(tokenizer, " ".join(QUESTIONS))[None], use_cache=False)
    assert len(layers) == model.config.num_hidden_layers

    def require_within_bound(inputs, dtype, **how):
        inputs = [x.to(dtype) for x in inputs]
        out, lse = attnlab.attention(*inputs, window=48, sink_tokens=4, chunk=50, **how)
        attnlab.assert_close(out, *inputs, lse=lse, window=48, sink_tokens=4, strict=True)

    for inputs in layers:
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            require_within_bound(inputs, dtype, kernel="cpu")
    for inputs in layers[::6]:
        require_within_bound(inputs, torch.bfloat16, kernel="cuda", device="emulator")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"policy": "single"},
        {"policy": "batch"},
        {"cache": "rotating"},
        {"pages": 9, "page_size": 4},
    ],
    ids=str,
)
def test_a_mistral_with_a_window_gives_the_same_logits(options):
    config = transformers.MistralConfig(**TINY_TEXT, sliding_window=12)
    model = transformers.MistralForCausalLM(config).eval()
    prompts = [torch.randint(100, (length,)) for length in (50, 3, 12, 13, 31)]
    requests = [Request(model.model.embed_tokens(ids), n, 20, n) for n, ids in enumerate(prompts)]
    results = serve(model.model, model.lm_head, requests, end_token=7, **options)
    assert [each.generated_tokens for each in results] == [len(each.tokens) for each in requests]
    for prompt, request in zip(prompts, requests):
        assert_logits_as_alone(model, prompt, request)


def test_a_llava_with_image_tokens_gives_the_same_logits():
    image_token, patches = 99, 16
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**TINY, image_size=16, patch_size=4),
        text_config=transformers.LlamaConfig(**TINY_TEXT),
        image_token_index=image_token,
    )
    model = transformers.LlavaForConditionalGeneration(config).eval()
    decoder = model.model.language_model

    def embed(prompt, pixels):
        seen = []
        with decoder.register_forward_pre_hook(
            lambda _, __, inputs: seen.append(inputs["inputs_embeds"][0]), with_kwargs=True
        ):
            model(prompt[None], pixel_values=pixels)
        return seen[0]

    prompts = [torch.randint(image_token, (length,)) for length in (40, 21, 29)]
    for prompt in prompts:
        prompt[3 : 3 + patches] = image_token
    images = torch.randn(len(prompts), 1, 3, 16, 16)
    requests = [Request(embed(*each), n, 8, n) for n, each in enumerate(zip(prompts, images))]
    serve(decoder, model.lm_head, requests, end_token=image_token)
    for prompt, pixels, request in zip(prompts, images, requests):
        assert_logits_as_alone(model, prompt, request, pixel_values=pixels)
