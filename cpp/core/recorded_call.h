#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "core/prepared_call.h"

namespace hotops {

// A recording's own plans, one for each distinct call. Those of the cache belong to their thread.
class RecordedPlans {
 public:
  std::shared_ptr<const PreparedCall> copy_of(const Schema& schema, const PreparedCall& prepared,
                                              const int64_t* settings);

 private:
  struct Entry {
    Entry(const Schema& schema, const Signature& signature,
          std::shared_ptr<const PreparedCall> prepared)
        : op(schema.id), key(signature), prepared(std::move(prepared)) {}

    int op;
    CallKey key;
    std::shared_ptr<const PreparedCall> prepared;
  };
  std::unordered_multimap<uint64_t, Entry> entries_;
};

// A checked call with its addresses and numbers, which can run again.
class RecordedCall {
 public:
  RecordedCall(const Schema& schema, std::shared_ptr<const PreparedCall> prepared,
               const Frame& frame);

  const Schema& schema() const { return *schema_; }
  const PreparedCall& prepared() const { return *prepared_; }
  Frame frame(void* stream) const {
    return {data_.data(), numbers_.data(), is_on_host_ ? nullptr : stream, settings_.data()};
  }

  void run_unobserved(void* stream) const {
    if (plan_ != nullptr) return plan_->run(frame(stream));
    prepared_->run_unobserved(*schema_, frame(stream));
  }

  // Whether a device's graph would do the same on every launch as the call does.
  bool can_be_captured() const;
  bool leaves_host_in_use() const { return plan_ && plan_->leaves_host_in_use(frame(nullptr)); }
  // Whether one of the two writes host memory that the other uses.
  bool clashes_on_host(const RecordedCall& other) const;

 private:
  const Schema* schema_;
  std::shared_ptr<const PreparedCall> prepared_;
  std::vector<void*> data_;
  std::vector<Number> numbers_;
  std::vector<int64_t> settings_;
  bool is_on_host_;
  const Plan* plan_;  // null if an input must be copied out of an output's way
};

}  // namespace hotops
