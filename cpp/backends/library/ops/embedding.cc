#include "schemas/embedding.h"

#include "backends/library/ops/embedding_recipe.h"

namespace hotops::library {
namespace {

const Composed<ops::Embedding, EmbeddingRecipe> registration;

}  // namespace
}  // namespace hotops::library
