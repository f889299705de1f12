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

StepPointer plan_move(const Call& call) {
  const Tensor &first = call.tensors.front(), &last = call.tensors.back();
  switch (call.primitive) {
    using enum Primitive;
    case kCopy: {
      const Descriptor to = bits_of(first), from = bits_of(last);
      const size_t bytes = workspace_bytes(cnnlGetCopyWorkspaceSize, from, to);
      return step("copy", bytes, [=](const Run& run) {
        return cnnlCopy_v2(run.handle, from, run.data[1], to, run.data[0], run.scratch, bytes);
      });
    }
    case kGather: {
      const Descriptor out = bits_of(first), table = bits_of(call.tensors[1]), indices(last);
      return step("gather rows", 0, [=](const Run& run) {
        return cnnlIndexSelect(run.handle, 0, table, run.data[1], indices, run.data[2], out,
                               run.data[0]);
      });
    }
    case kScatter: {  // it takes only 64-bit indices
      const Tensor& given = call.tensors[1];
      const Descriptor table = bits_of(first), from = bits_of(last);
      const Descriptor narrow(given), indices(DType::kInt64, given.shape);
      const size_t bytes =
          workspace_bytes(cnnlGetIndexCopyWorkspaceSize_v2, 0, table, from, indices, table);
      const size_t all = aligned(bytes) + given.shape.count() * sizeof(int64_t);
      return step("scatter rows", all, [=](const Run& run) {
        void* const widened = run.scratch + aligned(bytes);
        check(cnnlCastDataType(run.handle, narrow, run.data[1], CNNL_CAST_INT32_TO_INT64, indices,
                               widened),
              "scatter rows");
        return cnnlIndexCopy(run.handle, 0, /*deterministic=*/true, table, run.data[0], from,
                             run.data[2], indices, widened, run.scratch, bytes, table, run.data[0]);
      });
    }
    case kCast: {
      const Descriptor to(first), from(last);
      return step("convert", 0, [=, cast = *cast_between(first.dtype, last.dtype)](const Run& run) {
        return cnnlCastDataType(run.handle, from, run.data[1], cast, to, run.data[0]);
      });
    }
    case kFill:
      return step("fill", 0, [dtype = first.dtype, out = Descriptor(first)](const Run& run) {
        return cnnlFill_v3(run.handle, CNNL_POINTER_MODE_HOST, Scalar(run.numbers[0], dtype), out,
                           run.data[0]);
      });
    case kArange:
      return step("count", 0, [out = Descriptor(first)](const Run& run) {
        const int32_t start = 0, increment = 1;
        return cnnlArange_v3(run.handle, &start, &increment, out, run.data[0]);
      });
    default:
      return nullptr;
  }
}

}  // namespace hotops::cambricon
