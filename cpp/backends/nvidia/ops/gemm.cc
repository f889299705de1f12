#include "backends/simt/ops/gemm.h"

#include "backends/nvidia/product/cublas_lt.h"
#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Gemm, Gemm<product::cublas_lt>> registration(1);

}  // namespace
}  // namespace hotops::simt
