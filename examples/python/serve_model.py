"""Serves a transformers model with attnlab's scheduler, paged cache and `cpu` kernel.

    python serve_model.py [MODEL]

The model sees each step as one row of tokens, packed from all the step's requests.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

import attnlab

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Request:
    embeddings: Tensor
    """[tokens, hidden]: the prompt, which may hold image tokens, and then each new token."""
    arrival: int
    """In steps."""
    max_new_tokens: int
    seed: int
    tokens: list[int] = field(default_factory=list)
    logits: list[Tensor] = field(default_factory=list)


def sample(logits: Tensor, generator: torch.Generator, top_p: float = 0.9) -> int:
    chances, tokens = logits.softmax(-1).sort(descending=True, stable=True)
    reached = chances.cumsum(0)
    nucleus = reached[reached - chances < top_p]
    draw = torch.rand((), generator=generator) * nucleus[-1]
    return int(tokens[torch.searchsorted(nucleus, draw)])


def paged_attention(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    _mask: None,
    *,
    kv: attnlab.KVCache,
    requests: dict[int, int],
    **_: Any,
) -> tuple[Tensor, None]:
    q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
    return kv.attend(q, k, v, requests, module.layer_idx)[None], None


@contextmanager
def attention_of(model: Any, function: Any) -> Iterator[None]:
    AttentionInterface.register(function.__name__, function)
    stock = model.config._attn_implementation
    model.set_attn_implementation(function.__name__)
    try:
        yield
    finally:
        model.set_attn_implementation(stock)


def make_cache(config: Any, **options: Any) -> attnlab.KVCache:
    return attnlab.KVCache(
        layers=config.num_hidden_layers,
        q_heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=config.head_dim,
        window=getattr(config, "sliding_window", None),
        **options,
    )


@torch.inference_mode()
def serve(
    decoder: Any,
    head: torch.nn.Module,
    requests: Sequence[Request],
    end_token: int,
    policy: str = "inflight",
    **options: Any,
) -> list[Any]:
    """Fills in each request's tokens and logits, and returns the scheduler's results."""
    longest = max(len(each.embeddings) + each.max_new_tokens for each in requests)
    cache = make_cache(decoder.config, max_len=longest, **{"chunk": 16} | options)
    scheduler = attnlab.Scheduler(
        cache, policy=policy, max_batch=4, batch_timeout=2, token_budget=24
    )
    generators = [torch.Generator().manual_seed(each.seed) for each in requests]

    now, last_arrival = -1, max(each.arrival for each in requests)
    with attention_of(decoder, paged_attention):
        while (now := now + 1) <= last_arrival or not scheduler.done:
            for number, each in enumerate(requests):
                if each.arrival == now:
                    scheduler.submit(number, len(each.embeddings), each.max_new_tokens, arrival=now)
            if (step := scheduler.next(now)) is None:
                continue

            spans = step.positions.items()
            hidden = decoder(
                inputs_embeds=torch.cat(
                    [requests[number].embeddings[span] for number, span in spans]
                )[None],
                position_ids=torch.tensor([[position for _, span in spans for position in span]]),
                use_cache=False,
                kv=cache,
                requests=step.requests,
            ).last_hidden_state[0]

            rows = dict(zip(step.requests, hidden.split(list(step.requests.values())), strict=True))
            for number in step.yielding:
                each = requests[number]
                each.logits.append(head(rows[number][-1]))
                each.tokens.append(sample(each.logits[-1], generators[number]))
                embedding = decoder.embed_tokens(torch.tensor(each.tokens[-1:]))
                each.embeddings = torch.cat([each.embeddings, embedding])
            scheduler.complete(n for n in step.yielding if requests[n].tokens[-1] == end_token)
    return scheduler.take_results()


QUESTIONS = [
    "What is the capital of France?",
    "A train leaves at nine and travels for two hours at sixty miles an hour. It then waits for half an hour, and goes on for one more hour at the same speed. How far does it travel?",
    "Say hello.",
    "Name three colours.",
    "Finish the saying: a stitch in time",
]


def chat_prompt(tokenizer: Any, question: str) -> Tensor:
    chat = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )["input_ids"][0]


def main(name: str = DEFAULT_MODEL) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    embed = model.get_input_embeddings().requires_grad_(False)
    requests = [
        Request(
            embed(chat_prompt(tokenizer, question)),
            arrival=3 * number,
            max_new_tokens=40,
            seed=number,
        )
        for number, question in enumerate(QUESTIONS)
    ]
    serve(model.model, model.lm_head, requests, tokenizer.eos_token_id)
    for question, request in zip(QUESTIONS, requests, strict=True):
        print(f"> {question}\n{tokenizer.decode(request.tokens)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
