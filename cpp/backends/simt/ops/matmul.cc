#include "backends/simt/ops/matmul.h"

#include "backends/simt/backend.h"

namespace hotops::simt {
namespace {

const DeviceRegistration<ops::Matmul, Matmul<product::vendor_blas>> registration;

}  // namespace
}  // namespace hotops::simt
