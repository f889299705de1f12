// aclnnFusedInferAttentionScoreV3: decoding from a cache, and ragged prefill.

#include <numeric>
#include <string_view>

#include "emulator/work.h"
#include "executor.h"

using namespace emulator;
using namespace emulator::ascend;

namespace {

constexpr int64_t kMaskSide = 2048, kBottomRightCausal = 3;

struct Arguments {
  const aclTensor* query;
  const aclTensorList *key, *value;
  const aclTensor* mask;
  const aclIntArray *query_lengths, *key_lengths;
  const aclTensor *page_table, *out;
  int64_t heads, key_heads, sparse_mode, page_size;
  double scale;
  std::string_view layout;
  bool has_other_features;
};

// Every tensor is seen as [tokens, heads, size], and a paged one as [pages, tokens, heads, size].
struct Problem {
  struct Sequence {
    int64_t first_query, queries, first_key, keys;
  };

  std::vector<Sequence> sequences;
  Tensor queries, keys;
  bool is_causal, is_paged;
  double scale;
};

Tensor dense_like(const Tensor& tensor, const Sizes& shape) {
  return {tensor.type, shape, dense_strides(shape)};
}

Sizes lengths_from_ends(Sizes ends, int64_t total) {
  require(!ends.empty() && ends.back() == total, "the lengths do not add up to the tokens");
  std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
  return ends;
}

Tensor paged_view(const Arguments& given, const Tensor& key, int64_t size) {
  const int64_t pages = key.shape[0], page = given.page_size, heads = given.key_heads;
  const bool is_ragged = given.layout == "TND";
  require(is_ragged ? page == 128 : page > 0 && page % 16 == 0 && page <= 512,
          "the block size is not supported");
  if (key.rank() == 3) {
    require_shape(key, {pages, page, heads * size});
    require(heads * size <= 65535, "a token of the cache is too wide");
    return dense_like(key, {pages, page, heads, size});
  }
  require(given.layout == "BNSD", "this layout needs a cache of [blocks, tokens, features]");
  require_shape(key, {pages, heads, page, size});
  return key.swapped(1, 2);
}

void check_mask(const Tensor& mask) {
  const std::vector<std::byte> flags = bytes_of(mask);
  for (int64_t row = 0; row < kMaskSide; ++row) {
    const auto first = flags.begin() + row * kMaskSide, above = first + row + 1;
    if (std::count(first, above, std::byte{0}) +
            std::count(above, first + kMaskSide, std::byte{1}) !=
        kMaskSide) {
      fault(Status::kLaunchFailure, "the mask does not hide exactly what is above its diagonal");
    }
  }
}

// The first `count` tokens of a sequence's pages, in `memory`.
Tensor gathered(const Tensor& cache, const Tensor& pages, int64_t count,
                std::vector<std::byte>& memory) {
  const int64_t size = cache.shape[1], used = (count + size - 1) / size;
  memory.clear();
  for (const int64_t page : values_of<int64_t>(pages.sliced(1, 0, used))) {
    if (page < 0 || page >= cache.shape[0])
      fault(Status::kIllegalAddress, "a block is outside the cache");
    const std::vector<std::byte> bytes = bytes_of(cache.sliced(0, page));
    memory.insert(memory.end(), bytes.begin(), bytes.end());
  }
  return dense_like(cache, {count, cache.shape[2], cache.shape[3]}).at(memory.data());
}

// The tensors are the query, key and value, the mask and table if any, and the output.
void compute(const Problem& problem, Tensors t) {
  if (problem.is_causal) check_mask(t[3]);
  std::vector<std::byte> key_memory, value_memory;
  int64_t row = 0;
  for (const auto& [first_query, queries, first_key, keys] : problem.sequences) {
    const auto own_queries = [&](const Tensor& all) {
      return problem.queries.at(all.data).sliced(0, first_query, queries);
    };
    const auto own_keys = [&](const Tensor& all, std::vector<std::byte>& memory) {
      const Tensor cache = problem.keys.at(all.data);
      return problem.is_paged ? gathered(cache, t[t.size() - 2].sliced(0, row), keys, memory)
                              : cache.sliced(0, first_key, keys);
    };
    attend(own_queries(t.back()), own_queries(t[0]), own_keys(t[1], key_memory),
           own_keys(t[2], value_memory), problem.scale,
           problem.is_causal ? std::optional(keys - queries) : std::nullopt);
    ++row;
  }
}

Work attention_work(Preparation& call, const Arguments& given) {
  require(!given.has_other_features, "only plain attention is emulated");
  const Tensor query = call.input(given.query);
  const Tensor key = call.only_input(given.key), value = call.only_input(given.value);
  require(given.sparse_mode == (given.mask ? kBottomRightCausal : 0),
          "the sparse mode is not emulated");
  if (given.mask) {
    const Tensor mask = call.input(given.mask);
    require_type(mask, {Type::kBool, Type::kInt8, Type::kUInt8});
    require_shape(mask, {kMaskSide, kMaskSide});
    require_dense({mask});
  }
  std::optional<Tensor> table;
  if (given.page_table) table = call.input(given.page_table);
  const Tensor out = call.output(given.out);
  require_type(query, {Type::kFloat16, Type::kBFloat16});
  require_floats({query, key, value, out});
  require_dense({query, key, value, out});
  require_shape(value, key.shape);
  require_shape(out, query.shape);

  const bool is_ragged = given.layout == "TND";
  const int64_t rows = query.shape[0], size = query.shape.back();
  const int64_t heads = given.heads, key_heads = given.key_heads;
  require(size % 16 == 0 && size <= (is_ragged ? 256 : 512), "the head size is not supported");
  require(heads <= 256 && key_heads > 0 && heads % key_heads == 0, "the heads are not supported");
  require(is_ragged || given.layout == "BNSD" || given.layout == "BSND",
          "the layout is not emulated");
  require_shape(query, is_ragged                ? Sizes{rows, heads, size}
                       : given.layout == "BNSD" ? Sizes{rows, heads, 1, size}
                                                : Sizes{rows, 1, heads, size});
  const Sizes queries =
      is_ragged ? lengths_from_ends(call.sizes(given.query_lengths), rows) : Sizes(rows, 1);
  Sizes keys = call.sizes(given.key_lengths);
  require(keys.size() == queries.size() && (!is_ragged || keys.size() <= 4096),
          "there must be a length for each sequence");

  Problem problem{{},
                  dense_like(query, {rows, heads, size}),
                  {},
                  given.mask != nullptr,
                  table.has_value(),
                  given.scale};
  int64_t room = key.shape[0];
  if (table) {
    problem.keys = paged_view(given, key, size);
    require_type(*table, {Type::kInt32});
    require_shape(*table, {std::ssize(keys), table->shape.back()});
    room = table->shape[1] * given.page_size;
    int64_t used = 0;
    for (const int64_t length : keys) used += (length + given.page_size - 1) / given.page_size;
    require(used <= key.shape[0], "the sequences use more blocks than the cache has");
  } else if (is_ragged) {
    require_shape(key, {room, key_heads, size});
    problem.keys = key;
    keys = lengths_from_ends(keys, room);
  } else {
    require(given.layout == "BSND" && key.rank() == 4, "the layout is not emulated");
    room = key.shape[1];
    require_shape(key, {rows, room, key_heads, size});
    problem.keys = dense_like(key, {rows * room, key_heads, size});
  }
  int64_t first_query = 0, first_key = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    require(queries[i] > 0 && keys[i] > 0 && keys[i] <= room, "a length is out of range");
    require(!given.mask || queries[i] <= keys[i], "a causal sequence has more queries than keys");
    problem.sequences.push_back({first_query, queries[i], first_key, keys[i]});
    first_query += queries[i];
    first_key += is_ragged ? keys[i] : room;
  }
  call.need_workspace();
  return [problem](Tensors t) { compute(problem, t); };
}

}  // namespace

DEFINE_ACLNN(
    FusedInferAttentionScoreV3,
    attention_work(call, Arguments{query, key, value, mask, query_lengths, key_lengths, page_table,
                                   out, heads, key_heads, sparse_mode, page_size, scale, layout,
                                   position_bias || quant1 || quant2 || quant3 || quant4 ||
                                       quant5 || quant6 || quant7 || quant8 || quant9 || quant10 ||
                                       quant11 || quant12 || query_padding || key_padding ||
                                       key_prefix || value_prefix || prefix_length || query_rope ||
                                       key_rope || precision || quant_mode || gives_sums ||
                                       key_quant_mode || value_quant_mode || log_sum_exp}),
    const aclTensor* query, const aclTensorList* key, const aclTensorList* value,
    const aclTensor* position_bias, const aclTensor* mask, const aclIntArray* query_lengths,
    const aclIntArray* key_lengths, const aclTensor* quant1, const aclTensor* quant2,
    const aclTensor* quant3, const aclTensor* quant4, const aclTensor* quant5,
    const aclTensor* quant6, const aclTensor* quant7, const aclTensor* page_table,
    const aclTensor* query_padding, const aclTensor* key_padding, const aclTensor* quant8,
    const aclTensor* quant9, const aclTensor* quant10, const aclTensor* quant11,
    const aclTensor* key_prefix, const aclTensor* value_prefix, const aclIntArray* prefix_length,
    const aclTensor* query_rope, const aclTensor* key_rope, const aclTensor* quant12, int64_t heads,
    double scale, int64_t /*tokens_before*/, int64_t /*tokens_after*/, char* layout,
    int64_t key_heads, int64_t sparse_mode, int64_t precision, int64_t page_size,
    int64_t quant_mode, bool gives_sums, int64_t key_quant_mode, int64_t value_quant_mode,
    const aclTensor* out, const aclTensor* log_sum_exp)
