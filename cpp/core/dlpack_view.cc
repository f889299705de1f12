#include "core/dlpack_view.h"

namespace hotops {

Device from_dlpack(DLDevice device) {
  const int32_t type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return kHost;
  if (type == kDLCUDAManaged) return {kDLCUDA, device.device_id};
  // No back end claims 0, where codes that do not fit go.
  return {static_cast<uint8_t>(type > 0 && type < 256 ? type : 0), device.device_id};
}

void refuse_dtype(ArgumentName name, DLDataType type) {
  const char* family = type.code == kDLComplex                        ? "complex"
                       : type.code == kDLInt                          ? "int"
                       : type.code == kDLUInt                         ? "uint"
                       : type.code == kDLFloat || type.code > kDLBool ? "float"
                                                                      : "opaque";
  fail(ErrorKind::kType, name, " has dtype ", family, type.bits,
       type.lanes == 1 ? "" : join({" in ", type.lanes, " lanes"}), ", expected ", kKnownDTypes);
}

void refuse_rank(ArgumentName name, int64_t rank) {
  fail(ErrorKind::kValue, name, " has rank ", rank, ", expected at most ", kMaxRank);
}

void set_row_major_axes(Layout& layout, const int64_t* shape, int rank) {
  const Shape strides = row_major_strides({shape, rank});
  for (int axis = 0; axis < rank; ++axis) layout.set_axis(axis, shape[axis], strides[axis]);
}

}  // namespace hotops
