"""What the tests of `hotops.torch.patch` share."""

import torch

import hotops
from support.llama_models import random_tokens

SIZES = {"hidden_size": 48}
TOKENS = torch.tensor([random_tokens(6)])
# A layer has two norms, seven products, an activation, five calls to rotate, and attention.
CALLS = 2 * 16 + 2


def hotops_calls(action):
    def total():
        info = hotops.cache_info()
        return info.hot_hits + info.table_hits + info.misses

    before = total()
    action()
    return total() - before


def attributes(model):
    return [(type(m), {name: type(x) for name, x in vars(m).items()}) for m in model.modules()]
