// Atomics on integer marks leave each logit to one thread, so results repeat bit for bit.

#include "backends/simt/kernels/token_lists.h"

#include "backends/simt/layout/strided.cuh"
#include "core/arithmetic.h"

namespace hotops::simt {
namespace {

// A row's list. Without a request it is empty, so that its block still meets at the barriers.
struct List {
  __device__ List(const TokenLists& lists, int64_t row)
      : lists(lists),
        marks(lists.marks + blockIdx.x * lists.vocabulary),
        request(lists.indices.data != nullptr ? load_index(lists.indices, 0, row) : row),
        has_request(request >= 0 && request < lists.requests),
        length(has_request ? length_in(lists.lengths, lists.capacity) : 0) {}

  __device__ int64_t length_in(const Strided& lengths, int64_t otherwise) const {
    if (!has_request || lengths.data == nullptr) return otherwise;
    return greater(0, lesser(load_index(lengths, 0, request), lists.capacity));
  }

  __device__ float value_of(const Penalty& given) const {
    const bool is_read = has_request && given.tensor.data != nullptr;
    return is_read ? load_float(given.tensor, 0, request) : given.number;
  }

  // Calls `visit(token, place)` for the tokens from `begin` on that have a logit, then waits for
  // the block.
  template <class Visit>
  __device__ __forceinline__ void each_token(int64_t begin, Visit visit) const {
    for (int64_t place = begin + threadIdx.x; place < length; place += blockDim.x) {
      const int64_t token = load_index(lists.token_ids, request, place);
      if (token >= 0 && token < lists.vocabulary) visit(token, static_cast<uint32_t>(place));
    }
    __syncthreads();
  }

  const TokenLists& lists;
  uint32_t* marks;
  int64_t request;
  bool has_request;
  int64_t length;
};

// A mark is 1 more than its token's count in the output, and 0 once a thread has claimed it.
__global__ void __launch_bounds__(kTokenListThreads) penalize(const PenaltyParams p) {
  for (int64_t row = blockIdx.x; row < p.lists.rows; row += gridDim.x) {
    List list(p.lists, row);
    const float repetition = list.value_of(p.repetition), frequency = list.value_of(p.frequency),
                presence = list.value_of(p.presence);
    if (repetition == 1 && frequency == 0 && presence == 0) list.length = 0;
    const int64_t prompt_length = list.length_in(p.prompt_lengths, 0);
    const int64_t first = repetition == 1 ? prompt_length : 0;
    list.each_token(first, [&](int64_t token, uint32_t) { atomicExch(list.marks + token, 1u); });
    list.each_token(prompt_length,
                    [&](int64_t token, uint32_t) { atomicAdd(list.marks + token, 1u); });
    list.each_token(first, [&](int64_t token, uint32_t) {
      const uint32_t mark = atomicExch(list.marks + token, 0u);
      if (mark == 0) return;
      const float logit = load_float(p.lists.logits, row, token);
      const float loss = mark > 1 ? static_cast<float>(mark - 1) * frequency + presence : 0;
      store_float(p.lists.logits, row, token,
                  (logit > 0 ? logit / repetition : logit * repetition) - loss);
    });
  }
}

// A mark is its token's last place in the list.
__global__ void __launch_bounds__(kTokenListThreads) add_bias(const LogitBiasParams p) {
  for (int64_t row = blockIdx.x; row < p.lists.rows; row += gridDim.x) {
    const List list(p.lists, row);
    list.each_token(0, [&](int64_t token, uint32_t) { atomicExch(list.marks + token, 0u); });
    list.each_token(0,
                    [&](int64_t token, uint32_t place) { atomicMax(list.marks + token, place); });
    list.each_token(0, [&](int64_t token, uint32_t place) {
      if (list.marks[token] != place) return;
      store_float(p.lists.logits, row, token,
                  load_float(p.lists.logits, row, token) + load_float(p.bias, list.request, place));
    });
  }
}

}  // namespace

Kernel<PenaltyParams> penalty_kernel() { return kernel_of(penalize); }
Kernel<LogitBiasParams> logit_bias_kernel() { return kernel_of(add_bias); }

}  // namespace hotops::simt
