"""Real encoders of every kind, each as a plain SentenceTransformer that reads `LIMIT` tokens."""

import copy
from functools import cache

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from tests.samples import MINILM

LIMIT = 24
TEMPLATE = (
    "{% for m in messages %}[CLS] {{ m['role'] }} says: {{ m['content'] | trim }} [SEP]{% endfor %}"
    " and so"
)


def transformer(name=MINILM, **options):
    """The model's first two layers, which show all that its six would."""
    options = {"max_seq_length": LIMIT, "config_kwargs": {"num_hidden_layers": 2}} | options
    return modules.Transformer(name, **options)


def pooled(*first, dim=384):
    return SentenceTransformer(modules=[*first, modules.Pooling(dim)], device="cpu")


def static_module():
    source = transformer()
    table = source.model.get_input_embeddings().weight.detach()
    return modules.StaticEmbedding(source.tokenizer, table)


def router():
    query = transformer()
    document = copy.deepcopy(query)
    document.model.encoder.layer[-1].output.LayerNorm.weight.data.mul_(torch.linspace(0.5, 2, 384))
    return pooled(modules.Router.for_query_document([query], [document]))


def dense():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        projection = modules.Dense(384, 64, module_input_name="token_embeddings")
    return pooled(transformer(), projection, dim=64)


def peft():
    from peft import LoraConfig

    model = pooled(transformer(config_kwargs={}))  # a saved adapter names its base, which is whole
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model.add_adapter(LoraConfig(r=2, target_modules=["value"], init_lora_weights=False))
    return model


_BUILDERS = {
    "transformer": lambda: pooled(transformer()),
    "byte-level": lambda: pooled(transformer("distilbert/distilgpt2"), dim=768),
    "router": router,
    "template": lambda: pooled(transformer(processor_kwargs={"chat_template": TEMPLATE})),
    "limited": lambda: pooled(
        transformer(max_seq_length=256, processing_kwargs={"text": {"max_length": LIMIT}})
    ),
    "dense": dense,
    "peft": peft,
    "static": lambda: SentenceTransformer(modules=[static_module()], device="cpu"),
}
KINDS = {name: cache(build) for name, build in _BUILDERS.items()}
