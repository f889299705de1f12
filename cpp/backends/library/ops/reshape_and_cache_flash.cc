#include "schemas/reshape_and_cache_flash.h"

#include "backends/library/caches.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::ReshapeAndCacheFlash;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    insert(composer, ops::CacheInsertion(spec));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
