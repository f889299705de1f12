#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/call_key.h"

namespace hotops::bench {

// The usual plan cache: build a key that owns its data, and look it up in std::unordered_map.
// It is written to be hard to beat. The key is one flat allocation rather than vectors per
// tensor, a miss moves it into the map, and a full map is emptied, so nothing tracks age.
template <class Value>
class OwningKeyCache {
 public:
  explicit OwningKeyCache(size_t limit) : limit_(limit) {}

  template <class Make>
  const Value* get(int op, const Signature& signature, const Make& make) {
    Key key = key_of(op, signature);
    if (const auto found = values_.find(key); found != values_.end()) return &found->second;
    if (values_.size() >= limit_) values_.clear();
    return &values_.emplace(std::move(key), make()).first->second;
  }

 private:
  using Key = std::vector<int64_t>;

  // Not noexcept, so that libstdc++ keeps each node's hash instead of computing it again.
  struct Hash {
    size_t operator()(const Key& key) const {
      size_t hash = 0;
      for (const int64_t word : key) {
        hash ^= std::hash<int64_t>()(word) + 0x9e3779b97f4a7c15 + (hash << 6) + (hash >> 2);
      }
      return hash;
    }
  };

  static Key key_of(int op, const Signature& signature) {
    size_t words = 2 + signature.setting_count;
    for (int slot = 0; slot < signature.tensor_count; ++slot) {
      words += 1 + 2 * signature.layouts[slot].rank();
    }
    Key key;
    key.reserve(words);
    key.push_back(op);
    key.push_back(signature.implementation);
    for (int slot = 0; slot < signature.tensor_count; ++slot) {
      const Layout& layout = signature.layouts[slot];
      key.push_back(static_cast<int64_t>(layout.head));
      for (int axis = 0; axis < layout.rank(); ++axis) {
        key.push_back(layout.shape[axis]);
        key.push_back(layout.strides[axis]);
      }
    }
    for (int word = 0; word < signature.setting_count; ++word) {
      key.push_back(signature.settings[word]);
    }
    return key;
  }

  size_t limit_;
  std::unordered_map<Key, Value, Hash> values_;
};

}  // namespace hotops::bench
