#pragma once

#include <unordered_map>
#include <vector>

#include "bindings/byte_set.h"
#include "bindings/streams.h"
#include "bindings/view.h"

namespace hotops::python {

// A tensor that a graph keeps alive, and what it was when a call used it.
struct WatchedTensor {
  enum class Check : uint8_t {
    kNothing,  // it cannot change
    kLayout,
    kMemory,  // it only holds another tensor's memory, so its shape is its own affair
  };

  // Whether something that announces no writes may write it.
  bool is_in_frameworks_reach() const;
  Region region() const { return {data, Operand(name, layout)}; }

  nb::object object;
  const char* operator_name;
  ArgumentName name;
  Check check;
  bool is_written;
  void* data;
  Layout layout;
  Borrowed exports;
};

// Adds a call's tensor to `watched`, and the tensors that it is a view of. Throws unless it gives
// `data`, the address that the call used, once more.
void watch(nb::handle object, const char* operator_name, ArgumentName name, bool is_written,
           const void* data, void* stream, std::vector<WatchedTensor>& watched);

// A graph's tensors, each once.
class Watchlist {
 public:
  void add(const WatchedTensor& tensor);
  std::span<const WatchedTensor> all() const { return tensors_; }

  // Throws if any is not as it was. Producers that need a stream are given this one.
  void expect_unmoved(void* stream) const;
  // The same for those on the host that were near `region`.
  void expect_unmoved(const Region& region) const;

  // Torch's tensors and their wrappers.
  std::span<PyObject* const> of_torch() const { return of_torch_; }
  std::span<PyObject* const> written_of_torch() const { return written_of_torch_; }

  // That of the first tensor on `device` whose framework has one.
  StreamSource stream_source(Device device) const;

  // For the garbage collector.
  int traverse(visitproc visit, void* arg) const;

 private:
  std::vector<WatchedTensor> tensors_;
  std::vector<size_t> checked_;
  std::vector<std::pair<size_t, Region>> checked_on_host_;
  std::vector<PyObject*> of_torch_, written_of_torch_;
  std::unordered_multimap<PyObject*, size_t> by_object_;
};

}  // namespace hotops::python
