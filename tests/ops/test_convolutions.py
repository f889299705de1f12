"""conv1d, conv2d, conv3d and convolution against PyTorch in float64."""

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional

import hotops
from support import Layout, assert_close, assert_same_bits, layouts, random_values
from support.checkpoints import fetch_checkpoint

pytestmark = [
    pytest.mark.operator("convolution"),
    pytest.mark.filterwarnings("ignore:Using padding='same'"),
]
CHANNELS_LAST = Layout(innermost=(-3,))


def check(target, name, x, weight, bias, *settings, out_layout=None):
    """Gives the result. The first three are `Placed`, or for `bias` None."""
    theirs = getattr(torch, name)
    exact = [None if each is None else each.exact for each in (x, weight, bias)]
    expected = theirs(*exact, *settings)
    magnitude = theirs(*(None if each is None else each.abs() for each in exact), *settings)
    out = target.output(expected.shape, x.initial.dtype, out_layout or Layout())
    target.call(getattr(hotops, name), x, weight, bias, *settings, out)
    assert_close(out, expected, magnitude=magnitude)
    return out.read()


def operands(target, input_shape, weight_shape, dtype=torch.float32, layout=None):
    x = target.input(random_values(input_shape, dtype, 1), layout or Layout())
    weight = target.input(random_values(weight_shape, dtype, 2), layout or Layout())
    return x, weight, target.input(random_values(weight_shape[:1], dtype, 3))


@given(data=st.data(), transposed=st.booleans(), axes=st.integers(1, 3))
def test_any_convolution(target, data, transposed, axes):
    def each_axis(*choices):
        return [data.draw(st.sampled_from(choices)) for _ in range(axes)]

    groups, inputs, outputs = data.draw(
        st.sampled_from([(1, 3, 7), (5, 1, 1), (2, 9, 5), (2, 1, 2), (1, 2, 1), (18, 1, 1)])
    )
    lengths = [*each_axis(3, 1, 4)[1:], data.draw(st.sampled_from([21, 5, 1, 40]))]
    kernel = [*each_axis(2, 1, 3)[1:], data.draw(st.sampled_from([3, 1, 2, 8]))]
    stride, padding, dilation = each_axis(1, 2, 3, 5), each_axis(1, 0, 4), each_axis(1, 1, 2, 3)
    extra = [(max(pair) - 1) // 2 * transposed for pair in zip(stride, dilation, strict=True)]
    for n, taps, step, side, gap in zip(lengths, kernel, stride, padding, dilation, strict=True):
        reach = (taps - 1) * gap
        assume((n - 1) * step + reach >= 2 * side if transposed else n + 2 * side > reach)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    shapes = (data.draw(st.integers(1, 2)), groups * inputs, *lengths), (*channels, *kernel)
    dtype = data.draw(st.sampled_from(target.floats))
    x, weight, bias = (
        target.input(random_values(shape, dtype, seed), data.draw(layouts()))
        for seed, shape in enumerate([*shapes, (groups * outputs,)])
    )
    bias = bias if data.draw(st.booleans()) else None
    options = stride, padding, dilation, transposed, extra, groups
    layout = data.draw(layouts(writable=True))
    check(target, "convolution", x, weight, bias, *options, out_layout=layout)


@settings(max_examples=10)
@given(axes=st.integers(1, 3), has_batch=st.booleans(), padding=st.sampled_from(["same", "valid"]))
def test_padding_by_name_with_or_without_a_batch(target, axes, has_batch, padding):
    shape = (2,) * has_batch + (4, *(5, 7, 11)[-axes:])
    tensors = operands(target, shape, (6, 2, *(2, 3, 4)[-axes:]))
    check(target, f"conv{axes}d", *tensors, 1, padding, (3, 1, 3)[-axes:], 2)


@pytest.mark.parametrize("layout", [None, CHANNELS_LAST], ids=["rows", "channels-last"])
@pytest.mark.parametrize(
    ("input_shape", "weight_shape", "options"),
    [
        ((1, 16, 25, 50), (100, 16, 3, 3), (2, 1, 1, 1)),
        ((30, 8, 5, 5), (20, 8, 3, 3), (1, 1, 1, 1)),  # images share tiles
        ((1, 2, 40, 136), (9, 2, 8, 8), (8, 2, 1, 1)),
        ((2, 19, 70, 75), (19, 1, 5, 3), (1, 2, 1, 19)),
        ((1, 3, 1, 4500), (6, 1, 1, 4), ((1, 2), (0, 3), 1, 3)),
    ],
    ids=range(5),
)
@pytest.mark.cpu_only("these are the edges of its tiles")
def test_many_tiles_on_any_threads(target, input_shape, weight_shape, options, layout):
    tensors = operands(target, input_shape, weight_shape, layout=layout)
    hotops.set_num_threads(1)
    alone = check(target, "conv2d", *tensors, *options, out_layout=layout)
    hotops.set_num_threads(5)
    out = target.output(alone.shape, alone.dtype, layout or Layout())
    target.call(hotops.conv2d, *tensors, *options, out)
    assert_same_bits(out, alone)


@pytest.mark.accelerator_only("these are the edges of its workspace")
def test_more_patches_than_are_gathered_at_once(target):
    tensors = operands(target, (1, 1, 2, 5200), (1, 1, 1, 2048))
    check(target, "conv2d", *tensors, (2, 1), (0, 500), 1, 1)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 2), (3, 5)])
@pytest.mark.parametrize("transposed", [False, True])
def test_an_infinite_weight_meets_padding_unless_transposed(target, transposed, inputs, outputs):
    if target.implementation == hotops.TORCH_IMPLEMENTATION:
        pytest.skip("oneDNN skips the padding")
    for dtype in target.floats:
        channels = (2 * inputs, outputs) if transposed else (2 * outputs, inputs)
        weight = random_values((*channels, 3, 4), dtype)
        weight[-1, -1, 0, 0] = torch.inf
        x, bias = random_values((2, 2 * inputs, 4, 5), dtype), random_values((2 * outputs,), dtype)
        options = [1, 2], [1 - transposed] * 2, [1, 1], transposed, [0, 0], 2
        result = check(target, "convolution", *map(target.input, (x, weight, bias)), *options)
        assert result.isnan().any() != transposed


@pytest.mark.parametrize("shape", [(0, 2, 5), (3, 0, 5), (3, 2, 0)], ids=str)
def test_an_empty_input_gives_the_bias(target, shape):
    x, weight, bias = operands(target, shape, (4, shape[1], 1))
    result = target.call(hotops.conv1d, x, weight, bias, padding=1)
    assert_same_bits(result, bias.initial[:, None].expand(shape[0], 4, shape[2] + 2))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stride": 0}, "'stride' is .0,., expected 1 to"),
        ({"stride": (1, 1, 1)}, "'stride' .* expected one integer or 2"),
        ({"stride": 2, "padding": "same"}, "'stride' .* expected 1 with the padding 'same'"),
        ({"padding": "full"}, "'padding' is 'full', expected 'valid' or 'same'"),
        ({"padding": -1}, "'padding' .* expected 0 to"),
        ({"padding": 2**62}, "'padding' .* expected 0 to"),
        ({"dilation": 3}, "'input' .* hold the dilated kernel"),
        ({"groups": 0}, "'groups' is 0"),
        ({"groups": 4}, "'groups' is 4, expected a positive divisor of the 6"),
        ({"groups": 2}, "'input' .* expected 8 channels"),
    ],
    ids=str,
)
def test_arguments_that_do_not_fit(changes, message):
    with pytest.raises(ValueError, match=f"^conv2d: {message}"):
        hotops.conv2d(torch.ones(1, 4, 5, 5), torch.ones(6, 4, 3, 3), **changes)


@pytest.mark.parametrize(
    ("padding", "transposed", "extra", "name"),
    [(0, True, 2, "output_padding"), (0, False, 1, "output_padding"), (9, True, 0, "input")],
)
def test_a_transposed_convolution_that_does_not_fit(padding, transposed, extra, name):
    x = torch.ones(2, 2, 2)
    with pytest.raises(ValueError, match=f"^convolution: '{name}' .*expected"):
        hotops.convolution(x, x, None, 2, padding, 1, transposed, extra, 1)


def real_layer(model, name):
    from safetensors import safe_open

    path = fetch_checkpoint(model, ["model.safetensors"]) / "model.safetensors"
    with safe_open(path, "pt") as file:
        return file.get_tensor(f"{name}.weight"), file.get_tensor(f"{name}.bias")


def assert_as_near_as_torch(name, x, layer, **options):
    result = getattr(hotops, name)(x, *layer, **options)
    theirs = getattr(functional, name)
    exact = theirs(x.double(), *(each.double() for each in layer), **options)
    assert (result - exact).norm() <= 2 * (theirs(x, *layer, **options) - exact).norm()
    return result


def test_the_stem_of_whisper():
    x = random_values((1, 80, 3000)).clamp(-1, 1.5)  # the range of its log-mel spectra
    for name, stride in ("conv1", 1), ("conv2", 2):
        layer = real_layer("openai/whisper-tiny", f"model.encoder.{name}")
        x = hotops.gelu(assert_as_near_as_torch("conv1d", x, layer, stride=stride, padding=1))
    assert x.shape == (1, 384, 1500)


def test_the_stem_of_vit():
    layer = real_layer("google/vit-base-patch16-224", "vit.embeddings.patch_embeddings.projection")
    pixels = random_values((2, 3, 224, 224)).tanh()
    assert assert_as_near_as_torch("conv2d", pixels, layer, stride=16).shape == (2, 768, 14, 14)
