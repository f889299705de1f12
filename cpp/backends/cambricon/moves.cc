// The steps that move, convert or make elements.

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

// As integers of the same width, which every call takes and none rounds.
Descriptor bits_of(Tensor tensor) {
  constexpr DType kOfWidth[] = {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
  tensor.dtype = kOfWidth[size_log2(tensor.dtype)];
  return Descriptor(tensor);
}

}  // namespace

std::optional<cnnlCastDataType_t> cast_between(DType to, DType from) {
  using enum DType;
  struct Cast {
    DType from, to;
    cnnlCastDataType_t name;
  };
  constexpr Cast kCasts[] = {
      {kFloat32, kFloat16, CNNL_CAST_FLOAT_TO_HALF},
      {kFloat32, kBFloat16, CNNL_CAST_FLOAT_TO_BFLOAT16},
      {kFloat32, kFloat64, CNNL_CAST_FLOAT_TO_DOUBLE},
      {kFloat32, kInt32, CNNL_CAST_FLOAT_TO_INT32},
      {kFloat16, kFloat32, CNNL_CAST_HALF_TO_FLOAT},
      {kBFloat16, kFloat32, CNNL_CAST_BFLOAT16_TO_FLOAT},
      {kFloat64, kFloat32, CNNL_CAST_DOUBLE_TO_FLOAT},
      {kInt64, kFloat32, CNNL_CAST_INT64_TO_FLOAT},
      {kInt64, kInt32, CNNL_CAST_INT64_TO_INT32},
      {kInt32, kFloat32, CNNL_CAST_INT32_TO_FLOAT},
      {kInt32, kInt64, CNNL_CAST_INT32_TO_INT64},
      {kInt16, kFloat32, CNNL_CAST_INT16_TO_FLOAT},
      {kInt16, kInt32, CNNL_CAST_INT16_TO_INT32},
      {kInt8, kFloat32, CNNL_CAST_INT8_TO_FLOAT},
      {kInt8, kInt32, CNNL_CAST_INT8_TO_INT32},
      {kUInt8, kFloat32, CNNL_CAST_UINT8_TO_FLOAT},
      {kUInt8, kInt32, CNNL_CAST_UINT8_TO_INT32},
      {kBool, kFloat32, CNNL_CAST_BOOL_TO_FLOAT},
      {kBool, kInt32, CNNL_CAST_BOOL_TO_INT32},
  };
  for (const Cast& cast : kCasts) {
    if (cast.from == from && cast.to == to) return cast.name;
  }
  return std::nullopt;
}

StepPointer plan_copy(const Call& call) {
  Descriptor to = bits_of(call.tensors[0]), from = bits_of(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetCopyWorkspaceSize, from, to);
  return step("copy", bytes, [=, to = std::move(to), from = std::move(from)](const Run& run) {
    return cnnlCopy_v2(run.handle, from, run.data[1], to, run.data[0], run.scratch, bytes);
  });
}

StepPointer plan_gather(const Call& call) {
  return step("gather rows", 0,
              [out = bits_of(call.tensors[0]), table = bits_of(call.tensors[1]),
               indices = Descriptor(call.tensors[2])](const Run& run) {
                return cnnlIndexSelect(run.handle, 0, table, run.data[1], indices, run.data[2], out,
                                       run.data[0]);
              });
}

// It takes only 64-bit indices.
StepPointer plan_scatter(const Call& call) {
  const Tensor& given = call.tensors[1];
  Descriptor table = bits_of(call.tensors[0]), from = bits_of(call.tensors[2]);
  Descriptor indices(DType::kInt64, given.shape);
  const size_t bytes =
      workspace_bytes(cnnlGetIndexCopyWorkspaceSize_v2, 0, table, from, indices, table);
  return step("scatter rows", aligned(bytes) + given.shape.count() * sizeof(int64_t),
              [=, table = std::move(table), narrow = Descriptor(given),
               indices = std::move(indices), from = std::move(from)](const Run& run) {
                void* const widened = run.scratch + aligned(bytes);
                check(cnnlCastDataType(run.handle, narrow, run.data[1], CNNL_CAST_INT32_TO_INT64,
                                       indices, widened),
                      "scatter rows");
                return cnnlIndexCopy(run.handle, 0, /*deterministic=*/true, table, run.data[0],
                                     from, run.data[2], indices, widened, run.scratch, bytes, table,
                                     run.data[0]);
              });
}

StepPointer plan_cast(const Call& call) {
  const Tensor &to = call.tensors[0], &from = call.tensors[1];
  return step("convert", 0,
              [cast = *cast_between(to.dtype, from.dtype), to = Descriptor(to),
               from = Descriptor(from)](const Run& run) {
                return cnnlCastDataType(run.handle, from, run.data[1], cast, to, run.data[0]);
              });
}

StepPointer plan_fill(const Call& call) {
  const Tensor& out = call.tensors[0];
  return step("fill", 0, [dtype = out.dtype, out = Descriptor(out)](const Run& run) {
    return cnnlFill_v3(run.handle, CNNL_POINTER_MODE_HOST, Scalar(run.numbers[0], dtype), out,
                       run.data[0]);
  });
}

StepPointer plan_arange(const Call& call) {
  return step("count", 0, [out = Descriptor(call.tensors[0])](const Run& run) {
    const int32_t start = 0, increment = 1;
    return cnnlArange_v3(run.handle, &start, &increment, out, run.data[0]);
  });
}

}  // namespace hotops::cambricon
