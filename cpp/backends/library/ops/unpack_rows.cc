#include "schemas/unpack_rows.h"

#include "backends/library/ops/embedding_recipe.h"

namespace hotops::library {
namespace {

const Composed<ops::UnpackRows, EmbeddingRecipe> registration;

}  // namespace
}  // namespace hotops::library
