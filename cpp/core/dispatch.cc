#include "core/dispatch.h"

#include "core/per_thread.h"

namespace hotops {
namespace {

void finish_clearing() {
  call_cache().obey_control();
  for (const Backend* backend : loaded_backends()) backend->release_retired();
}

}  // namespace

constinit CacheControl cache_control;
constinit thread_local CallCache* cache_of_thread = nullptr;

CallCache& create_cache_of_thread() { return create_for_thread(cache_of_thread, cache_control); }

CacheInfo cache_info() { return call_cache().info(); }

void set_cache_limit(uint64_t plans) {
  cache_control.set_limit(plans);
  call_cache().obey_control();
}

void clear_cache() {
  cache_control.clear();
  finish_clearing();
}

void clear_plans(const Schema& schema) {
  cache_control.clear(schema.id);
  finish_clearing();
}

}  // namespace hotops
