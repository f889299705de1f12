#pragma once

#include <optional>

#include "backends/device/transfer.h"

namespace hotops::device {

// Copies between the host and the current device, broadcasting and converting.
//
// What crosses is an image of the host's tensor that has no gaps. The host repacks a tensor that
// has some, and the device does the rest where its own tensor differs from the image.
class HostTransfer {
 public:
  HostTransfer(const Operand& to, const Operand& from);

  void run(void* to, const void* from, bool non_blocking, void* stream) const;

 private:
  bool is_upload_;
  Operand host_;
  bool repacks_;
  Operand image_;
  std::optional<Transfer> on_device_;
};

}  // namespace hotops::device
