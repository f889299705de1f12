#include <optional>

#include "backends/simt/backend.h"
#include "backends/simt/ops/embedding_plan.h"
#include "backends/simt/packed/moves.h"
#include "schemas/unpack_rows.h"

namespace hotops::simt {
namespace {

class UnpackRows {
 public:
  explicit UnpackRows(const ops::UnpackRows::Spec& spec) {
    if (packed::is_in_panels(spec.weight)) {
      panels_.emplace(spec.out, spec.weight, &spec.input);
    } else {
      plain_.emplace(spec);
    }
  }

  void run(const ops::UnpackRows::Args& args) const {
    plain_ ? plain_->run(args) : panels_->run(args.out, args.weight, args.input, args.stream);
  }

 private:
  std::optional<EmbeddingPlan> plain_;
  std::optional<packed::RowUnpacking> panels_;
};

const DeviceRegistration<ops::UnpackRows, UnpackRows> registration;

}  // namespace
}  // namespace hotops::simt
