#include "backends/simt/ops/gemm.h"

#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Gemm, Gemm<product::vendor_blas>> registration;

}  // namespace
}  // namespace hotops::simt
