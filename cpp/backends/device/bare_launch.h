#pragma once

namespace hotops::device {

// Submits the least work that the vendor allows, `count` times, to the default stream. Each family
// of back ends defines it.
void launch_bare(int count);

}  // namespace hotops::device
