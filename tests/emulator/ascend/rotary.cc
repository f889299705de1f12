#include <utility>

#include "emulator/work.h"
#include "executor.h"

using namespace emulator;
using namespace emulator::ascend;

namespace {

void rotate(const Tensor& out, const Tensor& x, const Tensor& positions, const Tensor& table,
            int64_t head_size, bool is_neox) {
  const int64_t pairs = table.shape[1] / 2, width = x.shape[1];
  std::vector<double> values = values_of<double>(x);
  double* token = values.data();
  for (const int64_t position : values_of<int64_t>(positions)) {
    if (position < 0 || position >= table.shape[0]) {
      fault(Status::kIllegalAddress, "a position is outside the table");
    }
    const std::vector<double> row = values_of<double>(table.sliced(0, position));
    for (double* head = token; head < token + width; head += head_size) {
      for (int64_t i = 0; i < pairs; ++i) {
        double &first = head[is_neox ? i : 2 * i], &second = head[is_neox ? i + pairs : 2 * i + 1];
        const double cosine = row[i], sine = row[pairs + i];
        second = std::exchange(first, first * cosine - second * sine) * sine + second * cosine;
      }
    }
    token += width;
  }
  assign(out, values);
}

Work rotary_work(Preparation& call, const aclTensor* positions_handle,
                 const aclTensor* query_handle, const aclTensor* key_handle,
                 const aclTensor* table_handle, bool has_sections, int64_t head_size, bool is_neox,
                 aclTensor* query_result, aclTensor* key_result) {
  const Tensor positions = call.input(positions_handle), query = call.input(query_handle);
  const Tensor key = call.input(key_handle), table = call.input(table_handle);
  const Tensor new_query = call.output(query_result), new_key = call.output(key_result);
  require(!has_sections && positions.rank() == 1, "mrope is not emulated");
  require_type(positions, {Type::kInt64});
  require_floats({query, key, table, new_query, new_key});
  require_dense({new_query, new_key});
  const int64_t multiple = query.type == Type::kFloat32 ? 16 : 32;
  require(table.rank() == 2 && table.shape[1] <= head_size, "the table has the wrong shape");
  require(head_size % multiple == 0 && table.shape[1] % multiple == 0,
          "the head and its rotated part must be multiples of 64 bytes");
  for (const Tensor& heads : {query, key}) {
    require(
        heads.rank() == 2 && heads.shape[0] == positions.count() && heads.shape[1] % head_size == 0,
        "a tensor has the wrong shape");
  }
  require_shape(new_query, query.shape);
  require_shape(new_key, key.shape);
  call.need_workspace();
  return [=](Tensors t) {
    rotate(t[4], t[1], t[0], t[3], head_size, is_neox);
    rotate(t[5], t[2], t[0], t[3], head_size, is_neox);
  };
}

}  // namespace

DEFINE_ACLNN(RopeWithSinCosCache,
             rotary_work(call, positions, query, key, table, sections != nullptr, head_size,
                         is_neox, new_query, new_key),
             const aclTensor* positions, const aclTensor* query, const aclTensor* key,
             const aclTensor* table, const aclIntArray* sections, int64_t head_size, bool is_neox,
             aclTensor* new_query, aclTensor* new_key)
