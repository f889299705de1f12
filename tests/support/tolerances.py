"""Comparisons with a reference, as tight as the arithmetic allows."""

import torch

from support.dtypes import as_bits
from support.frameworks import to_torch


def assert_close(actual, expected, *, magnitude=None, roundings=1, slack=8):
    """Checks `actual` against a float64 reference, element by element.

    The error allowed is `roundings` roundings to `actual`'s dtype, plus `slack` roundings in the
    accumulating type (float32, or float64 for float64) of `magnitude`. That is the size of the
    terms before they cancel, such as `|a| @ |b|` for a product, and by default of the result.
    So a 16-bit result must be correctly rounded, but for near ties. NaN and infinity must match,
    and integers must be equal.
    """
    actual, expected = to_torch(actual), to_torch(expected)
    assert actual.shape == expected.shape
    if not actual.dtype.is_floating_point:
        assert_same_bits(actual, expected.to(actual.dtype))
        return
    stored = torch.finfo(actual.dtype)
    accumulated = torch.finfo(torch.promote_types(actual.dtype, torch.float32))
    got, expected = actual.double(), expected.double()
    magnitude = expected if magnitude is None else torch.as_tensor(magnitude, dtype=torch.float64)
    allowed = (
        roundings * stored.eps / 2 * expected.abs().clamp(min=stored.smallest_normal)
        + slack * accumulated.eps / 2 * magnitude.abs().nan_to_num(0, 0, 0)
        + accumulated.smallest_normal
    )
    good = torch.where(expected.isfinite(), (got - expected).abs() <= allowed, False)
    good |= got == expected.to(actual.dtype).double()
    good |= got.isnan() & expected.isnan()
    if not good.all():
        first = tuple((~good).nonzero()[0].tolist())
        raise AssertionError(
            f"{int((~good).sum())} of {good.numel()} {actual.dtype} elements are wrong; "
            f"at {first}: {got[first].item()!r}, expected {expected[first].item()!r} "
            f"within {allowed[first].item():.3g}"
        )


def assert_same_bits(actual, expected):
    actual, expected = to_torch(actual), to_torch(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    different = as_bits(actual) != as_bits(expected)
    if different.any():
        first = tuple(different.nonzero()[0].tolist())
        raise AssertionError(
            f"{int(different.sum())} of {different.numel()} elements differ; "
            f"at {first}: {actual[first].item()!r}, expected {expected[first].item()!r}"
        )


def slack_of_product(a, b):
    """For `a @ b`. Roundings mostly cancel, but those of a sum of equal terms all lean one way."""
    terms = a.shape[-1]
    columns = b.mT if b.ndim > 1 else b
    all_equal = all((factor == factor[..., :1]).all() for factor in (a, columns))
    return max(8, terms / 2) if all_equal else 8
