#pragma once

#include <unordered_map>
#include <vector>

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
  void add(const Watchlist& other);

  // Throws if any is not as it was. Producers that need a stream are given this one.
  void expect_unmoved(void* stream) const;

  // That of the first tensor on `device` whose framework has one.
  StreamSource stream_source(Device device) const;

  // For the garbage collector.
  int traverse(visitproc visit, void* arg) const;

 private:
  std::vector<WatchedTensor> tensors_;
  std::vector<size_t> checked_;
  std::unordered_multimap<PyObject*, size_t> by_object_;
};

}  // namespace hotops::python
