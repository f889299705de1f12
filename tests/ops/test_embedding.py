"""embedding against indexing."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hotops
from support import (
    FLOATS,
    INDICES,
    Layout,
    assert_same_bits,
    dtype_name,
    layouts,
    random_values,
    shapes,
    to_torch,
)

pytestmark = pytest.mark.operator("embedding")


def random_indices(shape, rows, dtype=torch.int64):
    return (random_values(shape, torch.int64) % rows).to(dtype)


@given(data=st.data(), dtype=st.sampled_from(FLOATS), shape=shapes(min_rank=1))
def test_any_layout(target, data, dtype, shape):
    dtype = target.narrowed(dtype)
    index_dtype = data.draw(st.sampled_from(INDICES))
    indices = target.input(random_indices(shape[:-1], 11, index_dtype), data.draw(layouts()))
    weight = target.input(random_values((11, shape[-1]), dtype), data.draw(layouts()))
    widened = dtype.itemsize == 2 and data.draw(st.booleans())
    out_dtype = torch.float32 if widened else dtype
    out = target.output(shape, out_dtype, data.draw(layouts(writable=True)))
    assert target.call(hotops.embedding, indices, weight, out) is out.tensor
    assert_same_bits(out, weight.initial[indices.initial].to(out_dtype))


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_result_has_the_weight_s_dtype(target, dtype):
    indices, weight = random_indices((4, 100), 50), random_values((50, 769), dtype)
    result = target.call(hotops.embedding, target.input(indices), target.input(weight))
    assert_same_bits(result, weight[indices])


def test_training_attributes_change_nothing(target):
    indices, weight = target.input(torch.tensor([2, 0])), target.input(random_values((3, 5)))
    result = target.call(hotops.embedding, indices, weight, 2, None, 1.0, True, True)
    assert_same_bits(result, weight.initial[[2, 0]])
    with pytest.raises(NotImplementedError, match=r"^embedding: 'max_norm'"):
        target.call(hotops.embedding, indices, weight, max_norm=1.0)


each_bad_index = pytest.mark.parametrize(
    "dtype, bad",
    [(torch.int32, 3), (torch.int32, -1), (torch.int64, 2**32), (torch.int64, -(2**63))],
    ids=str,
)


@pytest.mark.cpu_only("indices on a device are not checked")
@each_bad_index
def test_a_bad_index_raises_before_any_write_even_on_a_cache_hit(target, dtype, bad):
    weight = target.input(random_values((3, 5)))
    good, wrong = (target.input(torch.tensor([0, 1, last], dtype=dtype)) for last in (2, bad))
    target.call(hotops.embedding, good, weight, target.output((3, 5), torch.float32))
    with pytest.raises(IndexError, match=f"^embedding: 'input' .*{bad}"):
        target.call(hotops.embedding, wrong, weight, target.output((3, 5), torch.float32))


@pytest.mark.accelerator_only("the CPU raises")
@each_bad_index
@pytest.mark.parametrize("out_dtype", [torch.float16, torch.float32], ids=dtype_name)
@pytest.mark.parametrize("width", [5, 16])
def test_a_bad_index_gives_a_row_of_nan(target, dtype, bad, out_dtype, width):
    weight, out = (
        random_values((3, width), torch.float16),
        target.tensor(torch.zeros(3, width).to(out_dtype)),
    )
    indices = target.input(torch.tensor([2, bad, 0], dtype=dtype))
    result = to_torch(target.call(hotops.embedding, indices, target.input(weight), out))
    assert result[1].isnan().all()
    assert_same_bits(result[::2], weight[[2, 0]].to(out_dtype))


@pytest.mark.parametrize("out_dtype", [torch.bfloat16, torch.float32], ids=dtype_name)
@pytest.mark.parametrize("padding", [0, 1, 2, 4])
def test_rows_of_any_alignment(target, out_dtype, padding):
    weight = target.input(random_values((11, 64), torch.bfloat16), Layout(padding=padding))
    indices, out = random_indices((3, 30), 11), target.output((3, 30, 64), out_dtype)
    target.call(hotops.embedding, target.input(indices), weight, out)
    assert_same_bits(out, weight.initial[indices].to(out_dtype))


def test_no_tokens_from_an_empty_table(target):
    indices, weight = (
        target.input(torch.zeros(0, dtype=torch.int64)),
        target.input(torch.ones(0, 5)),
    )
    assert target.call(hotops.embedding, indices, weight).shape == (0, 5)


def test_permuting_the_table_in_place(target):
    weight = target.inout(random_values((4, 33)))
    target.call(hotops.embedding, target.input(torch.tensor([3, 0, 1, 2])), weight, weight)
    assert_same_bits(weight, weight.initial[[3, 0, 1, 2]])


def test_out_over_its_own_indices(target):
    memory = target.inout(torch.tensor([3, 0, 1, 2] * 4, dtype=torch.int32))
    weight, out = target.input(random_values((4, 4))), memory.tensor.view(torch.float32).view(4, 4)
    target.call(hotops.embedding, memory.tensor[:4], weight, out)
    assert_same_bits(out, weight.initial[[3, 0, 1, 2]])


@given(layout=layouts(), width=st.sampled_from([18, 34, 210, 288]))
def test_rows_of_blocks(target, layout, width):
    indices = target.input(random_indices((2, 3), 7))
    table = target.input(random_values((7, width), torch.uint8), layout)
    assert_same_bits(target.call(hotops.embedding, indices, table), table.initial[indices.initial])


def test_only_widening_is_allowed(target):
    indices, weight = target.input(torch.tensor([0])), target.input(torch.ones(2, 4))
    with pytest.raises(TypeError, match=r"^embedding: 'out' .*float16.*expected"):
        target.call(hotops.embedding, indices, weight, target.output((1, 4), torch.float16))
