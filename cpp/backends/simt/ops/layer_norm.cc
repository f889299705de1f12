#include "schemas/layer_norm.h"

#include <optional>

#include "backends/device/transfer.h"
#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/norm/plan.h"

namespace hotops::simt {
namespace {

// A tensor with its last axes as one. If no stride steps through them, a dense copy stands in.
struct Flattened {
  // The copy takes its place at the end of `workspace_bytes`.
  Flattened(const Operand& tensor, int axes, bool is_written, int64_t& workspace_bytes)
      : view(tensor), place(workspace_bytes) {
    if (!tensor) return;
    const Axes row = Axes::row_major(tensor.shape.last(axes), {tensor.strides.last(axes)});
    if (row.rank() > 1) {
      view.describe_new(tensor.dtype, tensor.shape);
      copy = is_written ? Transfer(tensor, view) : Transfer(view, tensor);
      workspace_bytes += round_up(view.extent.end, kPackBytes);
    }
    view.shape = view.shape.first(tensor.rank() - axes);
    view.strides = view.strides.first(tensor.rank() - axes);
    view.shape.push_back(row.count());
    view.strides.push_back(copy ? 1 : row[0].strides[0]);
  }

  const void* read(const void* data, const Workspace& workspace, void* stream) const {
    if (!copy) return data;
    copy->run(workspace.data() + place, data, stream);
    return workspace.data() + place;
  }

  Operand view;
  int64_t place;
  std::optional<Transfer> copy;
};

class LayerNorm {
 public:
  explicit LayerNorm(const ops::LayerNorm::Spec& spec)
      : out_(spec.out, spec.normalized_shape.rank(), true, workspace_bytes_),
        input_(spec.input, spec.normalized_shape.rank(), false, workspace_bytes_),
        weight_(spec.weight, spec.normalized_shape.rank(), false, workspace_bytes_),
        bias_(spec.bias, spec.normalized_shape.rank(), false, workspace_bytes_),
        norm_({out_.view, input_.view, ops::kAbsent, weight_.view, bias_.view}, true) {}

  void run(const ops::LayerNorm::Args& args) const {
    const Workspace workspace(workspace_bytes_, args.stream);
    void* const out = out_.copy ? workspace.data() + out_.place : args.out;
    norm_.run({out, input_.read(args.input, workspace, args.stream), nullptr,
               weight_.read(args.weight, workspace, args.stream),
               bias_.read(args.bias, workspace, args.stream)},
              args.eps, args.stream);
    if (out_.copy) out_.copy->run(args.out, out, args.stream);
  }

 private:
  int64_t workspace_bytes_ = 0;
  Flattened out_, input_, weight_, bias_;
  NormPlan norm_;
};

const DeviceRegistration<ops::LayerNorm, LayerNorm> registration;

}  // namespace
}  // namespace hotops::simt
