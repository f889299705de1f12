#pragma once

#include "core/call_key.h"
#include "core/plan_cache.h"
#include "core/prepared_call.h"

namespace hotops {

using CallCache = PlanCache<CallKey, PreparedCall>;

extern CacheControl cache_control;
extern constinit thread_local CallCache* cache_of_thread;
CallCache& create_cache_of_thread();

[[gnu::always_inline]] inline CallCache& call_cache() {
  CallCache* cache = cache_of_thread;
  return cache != nullptr ? *cache : create_cache_of_thread();
}

// An empty list, or a device without a back end, gives 0 here and its error when planned.
[[gnu::always_inline]] inline int default_implementation(const Schema& schema,
                                                         const Layout* layouts, int tensor_count) {
  if (schema.leading_slot >= tensor_count) return 0;
  const Backend* backend = find_backend(layouts[schema.leading_slot].device());
  return backend != nullptr ? backend->default_implementation(schema.id) : 0;
}

[[gnu::always_inline]] inline CallCache::Lease find_or_prepare(const Schema& schema,
                                                               const Signature& signature) {
  return call_cache().get(schema.id, signature,
                          [&schema, signature] { return PreparedCall(schema, signature); });
}

// Like clear_cache, it acts at once on the calling thread, and on each other at its next call.
void clear_plans(const Schema& schema);

}  // namespace hotops
