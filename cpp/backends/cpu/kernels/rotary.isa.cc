#include "backends/cpu/kernels/rotary.h"

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T>
void rotate(const Rotation& rotation, void* heads, int64_t head_count, const void* angles,
            void* scratch) {
  using W = Wide<T>;
  const int64_t pairs = rotation.pairs;
  const W *cosines = static_cast<const W*>(angles), *sines = cosines + pairs;
  const W sign = rotation.inverse ? -1 : 1;
  // For neighbouring pairs, each feature's own factors.
  W *own = static_cast<W*>(scratch), *neighbours = own + 2 * pairs;
  for (int64_t i = 0; i < pairs && !rotation.is_neox; ++i) {
    own[2 * i] = own[2 * i + 1] = cosines[i];
    neighbours[2 * i] = -sign * sines[i];
    neighbours[2 * i + 1] = sign * sines[i];
  }
  for (int64_t head = 0; head < head_count; ++head) {
    T* features = static_cast<T*>(heads) + head * rotation.head_size + rotation.first;
    if (rotation.is_neox) {
      for_each_vector<T>(pairs, [=](int64_t i, auto lanes) {
        const Vec<W> x = load(features + i, lanes), y = load(features + pairs + i, lanes);
        const Vec<W> cosine = load(cosines + i, lanes), sine = load(sines + i, lanes) * sign;
        store(features + i, fma(x, cosine, -(y * sine)), lanes);
        store(features + pairs + i, fma(y, cosine, x * sine), lanes);
      });
    } else {
      for_each_vector<T>(2 * pairs, [=](int64_t i, auto lanes) {
        const Vec<W> x = load(features + i, lanes);
        const Vec<W> crossed = shuffle<Partner<1>>(x, x) * load(neighbours + i, lanes);
        store(features + i, fma(x, load(own + i, lanes), crossed), lanes);
      });
    }
  }
}

}  // namespace

RotaryKernel rotary_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &rotate<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
